"""What the agents of a job did and were denied, collected while its receipts are verified."""

from collections import Counter, defaultdict

from msgspec import Struct

from bundle_format.bundle import Bundle
from bundle_format.wire import open_v2
from owp_verify.options import Requirements
from owp_verify.pipeline import examine_bundle, new_context
from owp_verify.replay.grants import Action, Ruling


class Activity(Struct):
    """The calls of one round. Each counter says how often something occurred."""

    tools: Counter[str]
    programs: Counter[str]
    reads: Counter[str]
    writes: Counter[str]
    denials: Counter[str]  # each says what was asked for, and why it was denied


def activity_by_round(bundle: Bundle, requirements: Requirements) -> dict[int, Activity]:
    """Replay a job, and sum up the calls of each round that has any."""
    rounds = defaultdict[int, Activity](lambda: Activity(*(Counter() for _ in range(5))))
    context = new_context(requirements, has_own_files=True)

    def note(receipt: object, action: Action, ruling: Ruling) -> None:
        if ruling.denial:
            rounds[context.round].denials[_denied(receipt, action, ruling)] += 1
        elif isinstance(receipt, open_v2.Called):
            activity = rounds[context.round]
            activity.tools[action.tool or "unnamed"] += 1
            activity.programs.update(receipt.programs)
            activity.reads.update(action.reads)
            activity.writes.update(action.writes)

    context.watcher = note
    examine_bundle(bundle, requirements, context)
    return dict(rounds)


def _denied(receipt: object, action: Action, ruling: Ruling) -> str:
    programs = receipt.programs if isinstance(receipt, open_v2.Called) else []
    asked = [action.tool or action.what or "a request", *programs, *action.writes, *action.reads]
    return f"{' '.join(asked)}: {ruling.reason or ruling.denial}"
