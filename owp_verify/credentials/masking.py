"""Masking the text in reports, whose input may never have been scanned for credentials."""

from functools import lru_cache

from msgspec.structs import replace

from bundle_format.limits import LABEL_LENGTH
from owp_verify.credentials.markers import mask_text
from owp_verify.verdict import Finding, Report, Round

_masked_note = lru_cache(mask_text)  # most notes are the same for every input of a run


def clipped(text: str, most: int) -> str:
    """Mask text, and then cut it. In the other order, half a credential would go unnoticed."""
    text = mask_text(text)
    return text if len(text) <= most else f"{text[:most]} ..."


def masked_label(text: str) -> str:
    """Mask the place or the message of a fault, which may have been cut at LABEL_LENGTH.

    A stored manifest can have a label that was cut inside a word. Half a credential does not look
    like one, so a label of that length loses its last word.
    """
    if len(text) >= LABEL_LENGTH:
        text = f"{text[: text.rfind(' ') + 1]}..."
    return mask_text(text)


def masked_command(command: list[str]) -> list[str]:
    """Mask each argument, and then the whole line, since `--password X` is two arguments."""
    arguments = _each(command)
    line = " ".join(arguments)
    masked_line = mask_text(line)
    return arguments if masked_line == line else masked_line.split(" ")


def masked_report(report: Report) -> Report:
    """Mask every free text in a report.

    Ids, digests and times have a fixed form, and the names of inputs come from the caller.
    """
    order, candidate = report.work_order, report.candidate
    return replace(
        report,
        profile=report.profile and mask_text(report.profile),
        findings=list(map(masked_finding, report.findings)),
        not_established=list(map(_masked_note, report.not_established)),
        work_order=order
        and replace(
            order,
            objective=mask_text(order.objective),
            repository=order.repository and mask_text(order.repository),
            write_roots=_each(order.write_roots),
            check_commands=list(map(masked_command, order.check_commands)),
        ),
        parties=[replace(party, name=mask_text(party.name)) for party in report.parties],
        candidate=candidate
        and replace(
            candidate,
            changed_paths=_each(candidate.changed_paths),
            passed_over=_each(candidate.passed_over),
        ),
        rounds=list(map(_masked_round, report.rounds)),
        checks=[
            replace(check, name=mask_text(check.name), command=masked_command(check.command))
            for check in report.checks
        ],
        decisions=[replace(each, reason=mask_text(each.reason)) for each in report.decisions],
        against=[
            replace(other, taken=_each(other.taken), left=_each(other.left))
            for other in report.against
        ],
    )


def masked_finding(finding: Finding) -> Finding:
    """A finding whose place and message show no credential."""
    where, message = masked_label(finding.where), masked_label(finding.message)
    return replace(finding, where=where, message=message)


def _masked_round(one: Round) -> Round:
    return replace(
        one,
        objective=mask_text(one.objective),
        write_roots=_each(one.write_roots),
        confinement=one.confinement and mask_text(one.confinement),
        client=one.client and mask_text(one.client),
        model=one.model and mask_text(one.model),
        session=one.session and mask_text(one.session),
        changed_paths=_each(one.changed_paths),
        unrecorded_paths=_each(one.unrecorded_paths),
        overridden=list(map(masked_finding, one.overridden)),
    )


def _each(texts: list[str]) -> list[str]:
    return list(map(mask_text, texts))
