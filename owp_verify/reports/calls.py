"""What a call's receipt says beyond its tool and paths, for the timeline and for `show`."""

from bundle_format.wire import open_receipts, open_v2
from owp_verify.replay.candidate import some_of


def call_words(call: open_receipts.Called) -> str:
    """Name the programs that a call ran and the sub-agent that made it. Empty for version 1."""
    if not isinstance(call, open_v2.Called):
        return ""
    details = [
        call.programs and f"runs {some_of(call.programs, 8)}",
        call.paths_unknown and "its paths are not known",
        call.subagent and f"by the sub-agent {call.subagent}",
    ]
    return "; ".join(detail for detail in details if isinstance(detail, str))
