"""Recognising a call again in another log, where a fork or a resumed session has copied it."""

import re
from datetime import datetime

from owp_verify.producer.ledgers.protocol import Call

_RANDOM_END = re.compile(
    r"(?<![A-Za-z0-9])[A-Za-z0-9]{20,}+\Z|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z"
)
_MOST_COUNTED = 100_000


def is_random_id(call_id: str | None) -> bool:
    """Whether the id is random, so that no other call anywhere has it.

    The large model providers make such ids. Others count, and start again at `call_0`.
    """
    return bool(call_id and _RANDOM_END.search(call_id))


class CallIdentities:
    """Makes `Call.identity` for the calls of one file."""

    def __init__(self) -> None:
        self._uses: dict[tuple[str, str], tuple[datetime | None, int]] = {}

    def of(self, call: Call, conversation: str | None) -> str | None:
        """Return a random id as it is. Add the conversation and a count to any other id.

        The count keeps two calls apart when a model uses one id twice. None means that only the
        call's time can identify it.
        """
        if is_random_id(call.id):
            return call.id
        if call.id is None or conversation is None or len(self._uses) >= _MOST_COUNTED:
            return None
        last_time, count = self._uses.get((conversation, call.id), (call.time, 0))
        count += last_time != call.time
        self._uses[conversation, call.id] = call.time, count
        return f"{conversation}/{call.id}/{count}"
