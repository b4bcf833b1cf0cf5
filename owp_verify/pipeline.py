"""Verifying one input. Every command goes through these steps, numbered as in SPEC 4."""

from collections.abc import Callable
from typing import Unpack

from bundle_format.archive.members import printable
from bundle_format.bundle import Bundle
from bundle_format.errors import FormatError, UsageError, shortened
from owp_verify.checkout.comparison import check_candidate
from owp_verify.options import Input, Options, Requirements, name_of, read_requirements
from owp_verify.profiles.registry import profile_named
from owp_verify.replay.context import Context, Settings
from owp_verify.sources import open_bundle
from owp_verify.trust.keys import apply_trust, drop_unbacked_accusations
from owp_verify.verdict import TIMESTAMP_ROLE, Claim, Report, Verdict, worst
lazy from owp_verify.disputes import conflicts
lazy from owp_verify.trust import timestamps
lazy from owp_verify.trust.policy import apply_policy

type Observer = Callable[[Bundle, Context], None]  # called once, before any part is read


def verify(path: Input, **options: Unpack[Options]) -> Report:
    """Verify one bundle, evidence file, ledger or package, given as a path or a binary stream.

    Each option is the command's option of the same name:

    keys: public keys to trust, each `[ROLE=]KEY`, spelled out or as a file. The role defaults
        to maintainer.
    trust: a trust file, with keys, their periods, revocations and timestamp authorities.
    at: the present time, or "now". A key whose period has an end needs it.
    require: the claims that the verdict depends on. Default: all four.
    work_order: the digest that the work order must have.
    bundle_id: the id that the bundle must have (`--id`).
    commit: the commit that the candidate must be.
    candidate: a folder whose files the candidate must have.
    replay: rebuild the candidate from the files in the bundle.
    against: other parties' bundles or signed records, which can only count against this one.
    limits: a `Limits`, to change the limits on input.
    jobs: how many cores to use. Default: all.
    processes: allow forked workers, which are faster than threads for a long history.

    Raises UsageError for the caller's own mistakes, such as a key that cannot be read. A fault
    in the input never raises: it becomes a finding in the report.
    """
    return verify_input(path, read_requirements(is_for_one=True, **options))


def verify_input(
    source: Input,
    requirements: Requirements,
    observe: Observer | None = None,
    *,
    name: str | None = None,
) -> Report:
    """As `verify`, with options that were read before. `name` labels the input in the report."""
    name = name or name_of(source)
    context = new_context(requirements)
    examine(source, name, requirements, context, observe)
    return conclude(context, name, requirements)


def verify_listed(
    source: Input,
    requirements: Requirements,
    observe: Observer | None = None,
    *,
    name: str | None = None,
) -> Report:
    """Verify one input of several. One that cannot be read is UNKNOWN, and stops no other."""
    try:
        return verify_input(source, requirements, observe, name=name)
    except (UsageError, OSError) as error:
        name = name or name_of(source)
        problem = printable(str(error).replace(name_of(source), name))
        return report_fault(name, FormatError("input-unreadable", "input", problem), requirements)


def verify_bundle(
    bundle: Bundle, name: str, requirements: Requirements, context: Context
) -> Report:
    """Verify a bundle that is open already. Afterwards `context` holds what was learned."""
    examine_bundle(bundle, requirements, context)
    return conclude(context, name, requirements)


def report_fault(name: str, fault: FormatError, requirements: Requirements) -> Report:
    """The report for an input that could not be opened as a bundle."""
    context = new_context(requirements)
    context.findings.add_fault(fault)
    return conclude(context, name, requirements)


def new_context(
    requirements: Requirements, *, has_own_files: bool = False, final_tree: str | None = None
) -> Context:
    """An empty context with the caller's settings."""
    return Context(
        Settings(
            limits=requirements.limits,
            cores=requirements.jobs,
            may_fork=requirements.processes,
            replay=requirements.replay,
            caller_keys=requirements.trust.ed25519_keys,
            policy=requirements.trust.policy,
            final_tree=final_tree,
            has_own_files=has_own_files or requirements.checkout is not None,
        )
    )


def examine(
    source: Input, name: str, requirements: Requirements, context: Context, observe: Observer | None
) -> None:
    """Open an input, and run every step that reads it."""
    try:
        # Step 1: the container and the manifest.
        with open_bundle(source, requirements.limits) as bundle:
            if observe:
                observe(bundle, context)
            examine_bundle(bundle, requirements, context)
    except FormatError as fault:
        context.findings.add_fault(fault)
    except OSError as error:  # parts are read as they are needed, long after the input is opened
        raise UsageError(f"cannot read {error.filename or name}: {error.strerror}") from None


def examine_bundle(bundle: Bundle, requirements: Requirements, context: Context) -> None:
    """Run steps 2 to 8, except for comparing the candidate with the caller's files."""
    findings = context.findings
    trail = conflicts.Trail(context) if requirements.against else None
    # Steps 2 to 5: the work order, the history, the decision and the candidate.
    try:
        _check_profile(bundle, context)
    except FormatError as fault:
        findings.add_fault(fault)
    # Step 6: timestamps; and every listed part is there, and nothing else.
    if bundle.parts(TIMESTAMP_ROLE):
        context.timestamps = timestamps.check(bundle, context, requirements.trust.authorities)
    for damage in bundle.finish():
        findings.add_fault(damage)
    if bundle.manifest.damage:
        findings.note("That its wrapper had just the faults listed: that list is not signed.")
    # Step 7: trust.
    order_is_pinned = context.order is not None and context.order.digest == requirements.work_order
    id_is_pinned = bundle.id == requirements.bundle_id
    apply_trust(
        context, requirements.trust, order_is_pinned=order_is_pinned, id_is_pinned=id_is_pinned
    )
    # Step 8: the caller's expectations, and what other bundles prove against this one.
    _check_identity(context, requirements, bundle.id)
    if trail:
        context.against = conflicts.check(bundle, trail, context, requirements)
    drop_unbacked_accusations(context, requirements.trust, order_is_pinned=order_is_pinned)
    context.bundle_id, context.profile = bundle.id, bundle.manifest.profile


def conclude(context: Context, name: str, requirements: Requirements) -> Report:
    """Compare the candidate with the caller's files, and give the verdict."""
    if context.bundle_id:
        context.candidate = check_candidate(
            context, commit=requirements.commit, checkout=requirements.checkout
        )
    if requirements.checkout:
        requirements.checkout.wait()  # a folder that cannot be read is a usage error for any input
    return build_report(context, name, requirements.required)


def build_report(context: Context, name: str, required: tuple[Claim, ...]) -> Report:
    """Step 9: the verdict is the worst among the required claims, under any policy."""
    if context.settings.policy:
        apply_policy(context, context.settings.policy)
    findings = context.findings
    claims = {claim: findings.verdict_on(claim) for claim in Claim}
    verdict = worst(claims[claim] for claim in required)
    if verdict is Verdict.UNKNOWN:
        _explain_unknown(context, claims)
    if context.signings and context.existed_by is None:
        findings.note("When anything happened: every time is its signer's own word.")
    return Report(
        input=printable(name),
        bundle_id=context.bundle_id,
        verdict=verdict,
        claims=claims,
        required=required,
        findings=findings.listed,
        findings_omitted=findings.omitted,
        not_established=findings.not_established,
        profile=context.profile,
        work_order=context.order,
        parties=context.parties,
        candidate=context.candidate,
        history=context.history,
        rounds=context.rounds,
        checks=context.checks,
        decisions=sorted(context.decisions, key=lambda one: one.decided_at),
        timestamps=context.timestamps,
        against=context.against,
    )


def _check_profile(bundle: Bundle, context: Context) -> None:
    name = bundle.manifest.profile
    profile = profile_named(name)
    if profile is None:
        raise FormatError(
            "version-unsupported", "manifest.json", f"has the profile {shortened(name, 200)!r}"
        )
    for part in bundle.manifest.parts:
        if part.role not in profile.ROLES and part.role != TIMESTAMP_ROLE:
            problem = f"has the unknown role {shortened(part.role, 200)!r}"
            context.findings.add("version-unsupported", part.name, problem)
    profile.check(bundle, context)


def _check_identity(context: Context, requirements: Requirements, bundle_id: str) -> None:
    add, wanted_order = context.findings.add, requirements.work_order
    if requirements.bundle_id not in (None, bundle_id):
        add("id-mismatch", "bundle", f"has the id {bundle_id}, not {requirements.bundle_id}")
    if wanted_order is None:
        return
    if context.order is None:
        add("work-order-missing", "work order", "there is no valid one to compare with yours")
    elif wanted_order != context.order.digest:
        problem = f"has the digest {context.order.digest}, not {wanted_order}"
        add("work-order-mismatch", "work order", problem)


def _explain_unknown(context: Context, claims: dict[Claim, Verdict]) -> None:
    """Make sure that an UNKNOWN verdict has a finding that says why."""
    findings = context.findings
    if not findings.listed:
        findings.add("no-anchor", "bundle", "nothing in it establishes the claims that you require")
    elif claims[Claim.INTACT] is Verdict.UNKNOWN and all(
        Claim.INTACT not in finding.claims for finding in findings.listed
    ):
        advice = "give the public key of its signer with --key, or pin it with --id"
        findings.add("no-anchor", "bundle", f"nothing that you trust vouches for it; {advice}")
