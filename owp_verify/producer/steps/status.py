"""Where a job stands and what it still needs, without reading its whole history."""

from itertools import islice

from msgspec import Struct, structs

from bundle_format.errors import UsageError
from bundle_format.wire import open_receipts as wire
from bundle_format.wire.open_order import TreeRef
from owp_verify.producer.job import Job
from owp_verify.producer.steps.close import objections, unmet_checks
from owp_verify.producer.steps.decision import decision_of, is_withdrawn
from owp_verify.producer.workspace.change import open_change
from owp_verify.replay.grants import Grant

_MOST_LISTED = 20
_RECENT_RECEIPTS = 1000


class Call(Struct):
    """A call that still waits for its outcome, or for an approval."""

    receipt: int
    tool: str
    grant: str
    at: str


class Status(Struct, kw_only=True):
    """Where a job stands. `owp-bundle status --json` prints this."""

    stage: str  # open, closed, accepted, rejected or withdrawn
    work_order: str
    objective: str
    deadline: str
    receipts: int
    grants: list[Grant]
    calls_without_outcome: int
    first_without_outcome: list[Call]
    awaiting_approval: list[Call]  # among the recent receipts
    candidate: TreeRef | None = None
    changed_paths: list[str] | None = None
    objections: list[str] = []  # to closing now; once closed, the checks that are not met


def job_status(job: Job, *, tree: bool = True) -> Status:
    """Return where a job stands. With `tree`, also read an open job's workspace to see what closing
    would give.
    """
    with job.snapshot():
        state, decision = job.state, decision_of(job)
        last, open_calls = job.store.last_sequence(), list(job.store.open_calls)
        first_open = [next(job.receipts(sequence)) for sequence in open_calls[:_MOST_LISTED]]
        stage = decision.decision if decision else "closed" if state.closing else "open"
        status = Status(
            stage="withdrawn" if is_withdrawn(job) else stage,
            work_order=job.order.digest,
            objective=job.order.objective,
            deadline=job.order.deadline,
            receipts=last,
            grants=[structs.replace(g, children=list(g.children)) for g in state.grants.values()],
            calls_without_outcome=len(open_calls),
            first_without_outcome=[
                _call(call) for call in first_open if isinstance(call, wire.Called)
            ],
            awaiting_approval=[] if state.closing else _awaiting_approval(job, last),
        )
    if state.closing:
        status.candidate = state.closing.candidate
        status.objections = unmet_checks(job, status.candidate)
    elif tree:
        try:
            if job.workspace:
                with open_change(job) as change:
                    status.candidate, status.changed_paths = change.candidate.ref, change.paths
                    status.objections = objections(job, change)
        except UsageError as unreadable:
            status.objections = [str(unreadable)]
    return status


def _call(call: wire.Called) -> Call:
    return Call(call.sequence, call.request.tool, call.request.grant, call.occurred_at)


def _awaiting_approval(job: Job, last: int) -> list[Call]:
    waiting = {}
    for receipt in job.receipts(last - _RECENT_RECEIPTS) if job.order.approval_tools else ():
        match receipt:
            case wire.Called(request=asked, denial="APPROVAL_DENIED"):
                waiting[asked.actor, asked.tool, asked.arguments] = _call(receipt)
            case wire.Approved(approval=given):
                waiting.pop((given.actor, given.tool, given.arguments), None)
    return list(islice(waiting.values(), _MOST_LISTED))
