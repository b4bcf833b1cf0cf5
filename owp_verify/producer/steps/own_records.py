"""Signing a decision or a withdrawal about a job that the signer has verified.

Neither needs the job's folder. Each takes any `Signer`.
"""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from bundle_format.errors import UsageError
from bundle_format.signatures.signing import Signer
from bundle_format.strict_json import canonical_or_verbatim
from bundle_format.values import current_time, to_base64url
from bundle_format.wire import open_v2
from bundle_format.wire.open_receipts import Decision, Withdrawal
from owp_verify.producer import secrets
from owp_verify.producer.steps.reviewing import FILES_MISSING, Review, is_acceptance
from owp_verify.profiles.open.decision import counting_acceptors
from owp_verify.profiles.open.rounds import workers_of
from owp_verify.profiles.open.versions import V1, V2
from owp_verify.replay.records import is_authentic

_REASON_BYTES = 65536
_MOST_SUPERSEDED = 256  # by one record; signing again supersedes the rest


def acceptors_of(seen: Review) -> frozenset[str]:
    """The ids of the keys whose decision on the last round would count."""
    counting = counting_acceptors(seen.context) - workers_of(seen.context.open_rounds)
    return counting if seen.context.settings.policy else counting & seen.terms.acceptors


def sign_decision(
    seen: Review,
    acceptor: Signer,
    *,
    accept: bool,
    reason: str = "",
    anyway: bool = False,
    target: open_v2.Target | None = None,
    supersedes: Iterable[str] = (),
    confirm: Callable[[], object] = lambda: None,
) -> bytes:
    """Sign the acceptance or rejection of a reviewed job, and return the record.

    Accepting despite an obstacle needs `anyway`. An acceptance supersedes the signer's own
    objections, so first show what `superseding_notices` returns. `target` is the branch that the
    change is for and its present tip; by default, the commit where the change leaves that branch.
    `supersedes` has the digests of the signer's objections to the same change in other jobs.
    `confirm` is called after every reason to refuse and before signing, and raises to stop.
    """
    if acceptor.key_id not in acceptors_of(seen):
        source = "trust file" if seen.context.settings.policy else "work order"
        raise UsageError(f"{acceptor.key_id} is not the Acceptor that the {source} names")
    if seen.terms.version is V1 and seen.is_decided:
        raise UsageError("the work has been decided on; an acceptance can only be withdrawn")
    if accept and not anyway:
        _refuse_obstacles(seen)
    members: dict[str, Any] = {
        "work_order_digest": seen.work_order,
        "decision": "accepted" if accept else "rejected",
        "receipts": seen.report.history.receipts,
        "head": seen.head,
        "candidate": seen.candidate,
        "reason": _checked_reason(reason, is_needed=not accept),
        "decided_at": max(current_time(), seen.closed_at),
    }
    confirm()
    if (change := seen.change) is None:
        return acceptor.sign(Decision(**acceptor.unsigned, **members))
    if target is None and change.target and change.fork.commit:
        target = open_v2.Target(change.target, change.fork.commit)
    if not accept:
        members["decided_at"] = max(members["decided_at"], _after_rejections(seen, acceptor))
    objections = {*supersedes, *(record.digest for record in seen.objections(acceptor.key_id))}
    return acceptor.sign(
        open_v2.Decision(
            **acceptor.unsigned,
            **members,
            public_key=to_base64url(acceptor.public_key),
            change=change.id,
            target=target,
            supersedes=sorted(objections)[:_MOST_SUPERSEDED] if accept else [],
        )
    )


def superseding_notices(seen: Review, key_id: str) -> list[str]:
    """A sentence for each objection that an acceptance by this key would supersede."""
    return [
        f"Accepting supersedes your {'rejection' if isinstance(one, Decision) else 'withdrawal'} "
        f"of {one.decided_at}: {one.reason}"
        for one in (seen.objections(key_id) if seen.change else ())
    ]


def sign_withdrawal(
    acceptance: bytes | Review | None,
    acceptor: Signer,
    reason: str,
    *,
    confirm: Callable[[], object] = lambda: None,
) -> bytes:
    """Sign the withdrawal of an acceptance, and return the record.

    `acceptance` is the Acceptor's own signed decision, or the review of a bundle that holds it.
    `confirm` is as for `sign_decision`.
    """
    if isinstance(acceptance, Review):
        decision = _latest_acceptance(acceptance, acceptor)
    else:
        raw = canonical_or_verbatim(acceptance or b"")
        decision = V2.decision.try_decode(raw) or V1.decision.try_decode(raw)
        if decision and not is_authentic(decision, raw, {acceptor.key_id: acceptor.public_key}):
            raise UsageError(f"the acceptance was not signed by {acceptor.key_id}")
    if decision is None or not is_acceptance(decision):
        raise UsageError(f"there is no acceptance by {acceptor.key_id} to withdraw")
    members: dict[str, Any] = {
        "work_order_digest": decision.work_order_digest,
        "acceptance": decision.digest,
        "reason": _checked_reason(reason, is_needed=True),
        "decided_at": max(current_time(), decision.decided_at),
    }
    confirm()
    if not isinstance(decision, open_v2.Decision):
        return acceptor.sign(Withdrawal(**acceptor.unsigned, **members))
    public_key = to_base64url(acceptor.public_key)
    return acceptor.sign(
        open_v2.Withdrawal(
            **acceptor.unsigned, **members, public_key=public_key, change=decision.change
        )
    )


def _refuse_obstacles(seen: Review) -> None:
    if [finding.code for finding in seen.obstacles] == [FILES_MISSING]:
        raise UsageError(
            f"not accepted, as nothing ties the commit to the files ({seen.obstacles[0].message}); "
            "check the commit out, and pass that folder with --candidate"
        )
    if seen.obstacles:
        causes = "; ".join(f"{f.code}: {f.where}: {f.message}" for f in seen.obstacles[:5])
        raise UsageError(f"not accepted, as it does not verify ({causes}); --anyway accepts it")


def _after_rejections(seen: Review, acceptor: Signer) -> str:
    """A time after the signer's earlier rejections, or an empty string if there are none.

    With the same time and reason, a new rejection would be the very record that was superseded.
    """
    times = [one.decided_at for one in seen.records(acceptor.key_id) if not is_acceptance(one)]
    if not times:
        return ""
    return f"{datetime.fromisoformat(max(times)) + timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"


def _latest_acceptance(seen: Review, acceptor: Signer) -> Decision | None:
    """The signer's acceptance, preferably of the last round and not yet withdrawn."""
    own = seen.records(acceptor.key_id)
    withdrawn = {record.acceptance for record in own if isinstance(record, Withdrawal)}
    return max(
        (record for record in own if isinstance(record, Decision) and is_acceptance(record)),
        key=lambda one: (
            one.work_order_digest == seen.work_order,
            one.digest not in withdrawn,
            one.decided_at,
        ),
        default=None,
    )


def _checked_reason(reason: str, *, is_needed: bool) -> str:
    raw = reason.encode(errors="backslashreplace")
    if (is_needed and not reason.strip()) or len(raw) > _REASON_BYTES:
        raise UsageError(f"say why with --reason, in at most {_REASON_BYTES:,} bytes")
    secrets.refuse(raw, "the reason")
    return raw.decode()
