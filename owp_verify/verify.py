"""The one pipeline. Its steps are numbered as in SPEC.md."""

import os
from collections.abc import Iterable, Iterator
from typing import IO, Unpack

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError
from bundle_format.members import printable
from owp_verify import expectations, trust
from owp_verify.demands import Demands, Options, PathName, read_demands
from owp_verify.profiles import profile_named
from owp_verify.replay.audit import Audit
from owp_verify.sources import open_bundle
from owp_verify.verdict import Claim, Report, Verdict, worst

Input = PathName | IO[bytes]


def verify(path: Input, **options: Unpack[Options]) -> Report:
    """Judge one input. Raises UsageError for the caller's mistakes, and nothing for the input's."""
    return verify_input(path, read_demands(**options))


def verify_many(paths: Iterable[Input], **options: Unpack[Options]) -> Iterator[Report]:
    """Judge each input alone, and yield the reports in the inputs' order."""
    demands = read_demands(**options)
    return (verify_input(path, demands) for path in paths)


def verify_input(source: Input, demands: Demands) -> Report:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "-"
    audit = new_audit(demands)
    try:
        # Step 1: read the container and the manifest.
        with open_bundle(source, demands.limits) as bundle:
            return verify_bundle(bundle, name, demands, audit)
    except FormatError as fault:
        audit.add_fault(fault)
        return _report(name, None, demands, audit)


def new_audit(demands: Demands) -> Audit:
    keys = {key.key_id: key.public_key for key in demands.trust.keys if key.public_key}
    return Audit(demands.limits, threads=demands.jobs, replay=demands.replay, caller_keys=keys)


def verify_bundle(bundle: Bundle, name: str, demands: Demands, audit: Audit) -> Report:
    # Steps 2 to 5: the work order, the history, the decision and the candidate.
    try:
        _check_profile(bundle, audit)
    except FormatError as fault:
        audit.add_fault(fault)
    # Step 6: every listed part is there, and nothing else.
    for damage in bundle.finish():
        audit.add_fault(damage)
    # Step 7: trust.
    trust.weigh(
        audit,
        demands.trust,
        order_is_pinned=audit.order is not None and audit.order.digest == demands.work_order,
        id_is_pinned=bundle.id == demands.bundle_id,
    )
    # Step 8: expectations.
    expectations.check_identity(audit, demands, bundle.id)
    return _report(name, bundle, demands, audit)


def _check_profile(bundle: Bundle, audit: Audit) -> None:
    name = bundle.manifest.profile
    profile = profile_named(name)
    if profile is None:
        raise FormatError("version-unsupported", "manifest.json", f"has the profile {name[:80]!r}")
    for part in bundle.manifest.parts:
        if part.role not in profile.ROLES:
            audit.add("version-unsupported", part.name, f"has the unknown role {part.role[:80]!r}")
    profile.check(bundle, audit)


def _report(name: str, bundle: Bundle | None, demands: Demands, audit: Audit) -> Report:
    candidate = expectations.check_candidate(audit, demands) if bundle else None
    # Step 9: the verdict.
    claims = {claim: audit.verdict_on(claim) for claim in Claim}
    verdict = worst(claims[claim] for claim in demands.required)
    if verdict is Verdict.UNKNOWN and not audit.findings:
        audit.add("no-anchor", "bundle", "nothing in it establishes the claims that you require")
    if audit.signings and audit.existed_by is None:
        audit.note("When anything happened: every time is its signer's own word.")
    return Report(
        input=printable(name),
        bundle_id=bundle.id if bundle else None,
        verdict=verdict,
        claims=claims,
        required=demands.required,
        findings=audit.findings,
        findings_omitted=audit.findings_omitted,
        not_established=audit.not_established,
        profile=bundle.manifest.profile if bundle else None,
        work_order=audit.order,
        parties=audit.parties,
        candidate=candidate,
        history=audit.history,
    )
