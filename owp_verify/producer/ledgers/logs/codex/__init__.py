"""Reads a Codex rollout, and those of its sub-agents."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bundle_format.errors import shortened
from owp_verify.producer.ledgers.logs.codex.rollout import Rollout
from owp_verify.producer.ledgers.protocol import EndOfLog, Record, Source
from owp_verify.producer.ledgers.text.lines import TextFile

SIGNED = False
_MARK = re.compile(
    r'"type"\s*:\s*"(?:session_meta|turn_context|response_item)"|"record_type"\s*:\s*"state"'
)
_DAY_FOLDER = "[0-9][0-9][0-9][0-9]/[0-9][0-9]/[0-9][0-9]"
_ROLLOUTS = "*.jsonl*"


def recognises(source: Source) -> bool:
    """Look for the types of a rollout's lines."""
    return _MARK.search(source.head) is not None


def records(source: Source) -> Iterator[Record]:
    """Read the rollout, then that of each sub-agent which it or another sub-agent starts."""
    first = Path(source.location).absolute()
    nearby = cache(lambda: _nearby_rollouts(first))
    threads, files = set[str | None](), {first}
    for path in (queue := [first]):
        file = TextFile(str(path), source.limits)
        rollout = Rollout(source, file, is_subagent=path != first)
        yield from rollout.records()
        threads.add(rollout.thread)
        gaps = [
            f"{file.name} line {line}: the rollout of the sub-agent that starts here is missing"
            for line in rollout.unnamed_subagents.values()
        ]
        for thread, line in rollout.subagents.items():
            if thread in threads:
                continue
            threads.add(thread)
            has_id = re.compile(rf"(?<![^-_]){re.escape(thread)}[._]").search
            if not (found := [other for other in nearby() if has_id(other.name)]):
                where = f"{file.name} line {line}"
                gaps.append(
                    f"{where}: the rollout of sub-agent {shortened(thread, 200)} is missing"
                )
            queue += [other for other in found if other not in files]
            files.update(found)
        yield EndOfLog(file.name, file.sha256, file.size, gaps=gaps)


def _nearby_rollouts(rollout: Path) -> list[Path]:
    """List the files beside a rollout. Codex has a folder for each day, so include other days."""
    if rollout.parent.match(_DAY_FOLDER):
        files = rollout.parents[3].glob(f"{_DAY_FOLDER}/{_ROLLOUTS}")
    else:
        files = rollout.parent.glob(_ROLLOUTS)
    return sorted(filter(Path.is_file, files))
