"""Finding the receipt that a call's result belongs to, through labels in the job's ledger.

A client's id for a call is not enough. Gemini CLI has none, and behind some model routers Claude
Code uses one id for several calls.
"""

import json
from hashlib import sha256

from owp_verify.producer.job import Job
from owp_verify.producer.live.events import ToolUse


def labels_for(session: str, use: ToolUse, call: int) -> list[str]:
    """Return the labels under which the functions below find the receipt number `call`."""
    return [f"{key} {call}" for key in (*_keys(session, use), _key(session))]


def find_call(job: Job, session: str, use: ToolUse) -> int | None:
    """Return the latest open call that `use` describes, or None.

    A call with the same arguments is preferred. One with other arguments also matches, since a
    client can change them before the tool runs.
    """
    calls = sorted(job.store.open_calls, reverse=True)
    keys = _keys(session, use)
    found = (call for key in keys for call in calls if job.store.labelled(f"{key} {call}"))
    return next(found, None)


def calls_of(job: Job, session: str) -> list[int]:
    """Return the open calls of a session."""
    key = _key(session)
    return [call for call in job.store.open_calls if job.store.labelled(f"{key} {call}")]


def _keys(session: str, use: ToolUse) -> list[str]:
    """The exact key, then the one that ignores the arguments."""
    identity = use.tool_use_id or use.tool_name
    return [_key(session, identity, use.tool_name, use.tool_input), _key(session, identity)]


def _key(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
