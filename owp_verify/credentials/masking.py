"""Reports are passed on, and their input may never have been scanned for credentials."""

import re
from functools import lru_cache

from msgspec.structs import replace

from owp_verify.verdict import Report
lazy from owp_verify.credentials import mask_text

# Loading the scanner takes longer than verifying a short history, so it is loaded only for text
# that has a long run which is no plain name, or a word that the scanner's rules begin with.
_WORTH_A_SCAN = re.compile(
    r"[^\W_]{16}|(?=[a-z_-]{0,22}[0-9A-Z])[\w~-]{23}|[\0@]|Q~|ya29|(?i:"
    r"passw|passph|(?:pass|pwd)\W*[:=]|authorization|cookie|curl |private.(?:key|lines)|hooks"
    r'|(?:secret|token|key|credential|auth|_pat|bearer|sig|"d)\w{,40}(?:\\[nrt]|\W){1,99}'
    r"(?:value|[\w+/~.%\\-]{16}))"
)


def masked(text: str) -> str:
    if not _WORTH_A_SCAN.search(text):
        return text

    return mask_text(text)


def clipped(text: str, most: int) -> str:
    """Masked first: what is left of a credential may no longer look like one."""
    text = masked(text)
    return text if len(text) <= most else f"{text[:most]} ..."


_masked_note = lru_cache(masked)  # most are the same for every input of a run


def masked_report(report: Report) -> Report:
    """Ids, digests and times have a fixed form, and the names of inputs are the caller's own."""
    order, candidate = report.work_order, report.candidate
    return replace(
        report,
        profile=report.profile and masked(report.profile),
        findings=[
            replace(finding, where=masked(finding.where), message=masked(finding.message))
            for finding in report.findings
        ],
        not_established=list(map(_masked_note, report.not_established)),
        work_order=order
        and replace(
            order,
            objective=masked(order.objective),
            repository=order.repository and masked(order.repository),
            write_roots=_each(order.write_roots),
        ),
        parties=[replace(party, name=masked(party.name)) for party in report.parties],
        candidate=candidate and replace(candidate, changed_paths=_each(candidate.changed_paths)),
        against=[
            replace(other, taken=_each(other.taken), left=_each(other.left))
            for other in report.against
        ],
    )


def _each(texts: list[str]) -> list[str]:
    return list(map(masked, texts))
