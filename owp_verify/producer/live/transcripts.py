"""The calls in a client's own transcript, to compare them with what its hook reported."""

from datetime import datetime
from typing import NamedTuple

from owp_verify.producer.ledgers import Call, EndOfLog, Outcome, Result, Source
from owp_verify.producer.ledgers.registry import find_ledger
from owp_verify.producer.live.adapters import Adapter
from owp_verify.producer.live.events import Ending, ToolUse


class LoggedCall(NamedTuple):
    """A call and its outcome, as the transcript has them."""

    use: ToolUse
    time: datetime | None
    ending: Ending


class Transcript(NamedTuple):
    """The calls of a session and of its sub-agents."""

    calls: list[LoggedCall]
    gaps: list[str]  # what the transcript shows to be missing, such as a sub-agent's file


def read_transcript(adapter: Adapter, path: str) -> Transcript:
    """Read a session's transcript. Raises UsageError for a file that is not one."""
    source = Source(path)
    _, ledger = find_ledger(source, adapter.log_format, signed=False)
    calls: list[Call] = []
    outcomes: dict[str, Outcome] = {}
    gaps: list[str] = []
    for record in ledger.records(source):
        if isinstance(record, Call):
            calls.append(record)
        elif isinstance(record, Result):
            outcomes[record.call_id] = record.outcome
        elif isinstance(record, EndOfLog):
            gaps += record.gaps
    logged = []
    for call in calls:
        outcome = call.outcome or outcomes.get(call.id or "") or Outcome(None)
        ending = Ending(outcome.status or "unknown", outcome.output, outcome.reason)
        hook_id = call.id if adapter.has_call_ids else None
        use = ToolUse(tool_name=call.tool, tool_input=call.arguments, tool_use_id=hook_id)
        logged.append(LoggedCall(adapter.as_hook_saw(use), call.time, ending))
    return Transcript(logged, gaps)
