"""The one pipeline. Its steps are numbered as in SPEC.md."""

from collections.abc import Callable, Iterable, Iterator
from typing import Unpack

from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError
from bundle_format.members import printable
from bundle_format.strict_json import too_deep
from owp_verify import expectations, trust
from owp_verify.demands import Demands, Input, Options, count_inputs, name_of, read_demands
from owp_verify.profiles import profile_named
from owp_verify.replay.audit import Audit
from owp_verify.scheduling import demands_on, judge_each
from owp_verify.sources import open_bundle
from owp_verify.verdict import TIMESTAMP_ROLE, Claim, Report, Verdict, worst

Observer = Callable[[Bundle, Audit], None]  # is shown both before anything is read


def verify(path: Input, **options: Unpack[Options]) -> Report:
    """Judge one input. Raises UsageError for the caller's mistakes, and nothing for the input's."""
    return verify_input(path, read_demands(is_for_one=True, **options))


def verify_many(paths: Iterable[Input], **options: Unpack[Options]) -> Iterator[Report]:
    """Judge each input alone, and yield the reports in the inputs' order.

    A list's paths have to exist. Among several inputs, one that cannot be read is UNKNOWN.
    """
    count = count_inputs(paths)
    judge = verify_input if count == 1 else verify_listed
    return judge_each(((path, judge) for path in paths), count, demands_on(count, options), options)


def verify_input(
    source: Input, demands: Demands, observe: Observer | None = None, *, name: str | None = None
) -> Report:
    name, audit = name or name_of(source), new_audit(demands)
    try:
        # Step 1: read the container and the manifest.
        with open_bundle(source, demands.limits) as bundle:
            if observe:
                observe(bundle, audit)
            return verify_bundle(bundle, name, demands, audit)
    except FormatError as fault:
        audit.add_fault(fault)
        return _report(name, None, demands, audit)
    except OSError as error:  # parts are read as they are needed, long after the input is opened
        raise UsageError(f"cannot read {error.filename or name}: {error.strerror}") from None


def verify_listed(
    source: Input, demands: Demands, observe: Observer | None = None, *, name: str | None = None
) -> Report:
    """One input of several, which must not stop the rest even if it cannot be read."""
    try:
        return verify_input(source, demands, observe, name=name)
    except (UsageError, OSError) as error:
        name = name or name_of(source)
        problem = printable(str(error).replace(name_of(source), name))
        return report_fault(name, FormatError("input-unreadable", "input", problem), demands)


def report_fault(name: str, fault: FormatError, demands: Demands) -> Report:
    audit = new_audit(demands)
    audit.add_fault(fault)
    return _report(name, None, demands, audit)


def new_audit(demands: Demands) -> Audit:
    return Audit(
        demands.limits,
        threads=demands.jobs,
        may_fork=demands.processes,
        replay=demands.replay,
        caller_keys=demands.trust.public_keys,
    )


def verify_bundle(bundle: Bundle, name: str, demands: Demands, audit: Audit) -> Report:
    trail = None
    if demands.against:
        from owp_verify import disputes

        trail = disputes.Trail(audit)  # watches the replay, for step 8
    # Steps 2 to 5: the work order, the history, the decision and the candidate.
    try:
        _check_profile(bundle, audit)
    except FormatError as fault:
        audit.add_fault(fault)
    except RecursionError:
        audit.add_fault(too_deep("bundle", demands.limits))
    # Step 6: timestamps; and every listed part is there, and nothing else.
    stamps = []
    if bundle.parts(TIMESTAMP_ROLE):
        from owp_verify import timestamps

        stamps = timestamps.check(bundle, audit, demands.trust.authorities)
    for damage in bundle.finish():
        audit.add_fault(damage)
    if bundle.manifest.damage:
        audit.note("That its wrapper had just the faults listed: that list is not signed.")
    # Step 7: trust.
    order_is_pinned = audit.order is not None and audit.order.digest == demands.work_order
    id_is_pinned = bundle.id == demands.bundle_id
    trust.weigh(audit, demands.trust, order_is_pinned=order_is_pinned, id_is_pinned=id_is_pinned)
    # Step 8: expectations, and what other bundles prove against this one.
    expectations.check_identity(audit, demands, bundle.id)
    others = disputes.check(bundle, trail, audit, demands) if trail else []
    trust.spare_bystanders(audit, order_is_pinned=order_is_pinned)
    candidate = expectations.check_candidate(audit, demands)
    report = _report(name, bundle, demands, audit)
    report.candidate, report.timestamps, report.against = candidate, stamps, others
    return report


def _check_profile(bundle: Bundle, audit: Audit) -> None:
    name = bundle.manifest.profile
    profile = profile_named(name)
    if profile is None:
        raise FormatError("version-unsupported", "manifest.json", f"has the profile {name[:80]!r}")
    for part in bundle.manifest.parts:
        if part.role not in profile.ROLES and part.role != TIMESTAMP_ROLE:
            audit.add("version-unsupported", part.name, f"has the unknown role {part.role[:80]!r}")
    profile.check(bundle, audit)


def _report(name: str, bundle: Bundle | None, demands: Demands, audit: Audit) -> Report:
    if demands.checkout:
        demands.checkout.wait()  # a folder that cannot be read is a usage error for any input
    # Step 9: the verdict.
    claims = {claim: audit.verdict_on(claim) for claim in Claim}
    verdict = worst(claims[claim] for claim in demands.required)
    if verdict is Verdict.UNKNOWN:
        _explain_unknown(audit, claims)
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
        candidate=None,
        history=audit.history,
    )


def _explain_unknown(audit: Audit, claims: dict[Claim, Verdict]) -> None:
    """An UNKNOWN always comes with a finding that says why."""
    if not audit.findings:
        audit.add("no-anchor", "bundle", "nothing in it establishes the claims that you require")
    elif claims[Claim.INTACT] is Verdict.UNKNOWN and all(
        Claim.INTACT not in finding.claims for finding in audit.findings
    ):
        advice = "give the public key of its signer with --key, or pin it with --id"
        audit.add("no-anchor", "bundle", f"nothing that you trust vouches for it; {advice}")
