"""Records a staged log in a job, either all of it or nothing (SPEC.md 13)."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from bundle_format.errors import UsageError
from bundle_format.values import to_time
from bundle_format.wire.open_order import ROOT_GRANT
from bundle_format.wire.open_receipts import Origin
from owp_verify.producer import secrets
from owp_verify.producer.importing.staging import (
    Log,
    LogReading,
    Progress,
    Stage,
    StagedCall,
    staged,
)
from owp_verify.producer.job import Job
from owp_verify.producer.workspace.change import UNNAMED_BASE_SETTING
from owp_verify.profiles.open.versions import V1

# The job keeps the digests of its logs, and under each the keys of the calls taken from it.
_LOGS_SETTING = "imported"
_FOLLOWED_SETTING = "imported-with-another"  # the digests of sub-agents' logs
_BREACHES_LISTED = 20
_NO_STATUS = "the log has its result, but does not say whether it succeeded"


@dataclass
class Imported:
    """What an import recorded, or would record in a dry run."""

    log_format: str
    logs: list[Log]
    calls: int = 0
    outcomes: int = 0
    undated: int = 0
    unknown_outcomes: int = 0
    blocked: int = 0
    unknown_paths: int = 0
    housekeeping: int = 0  # paths that were left out as the client's own
    breaching_calls: int = 0
    breaches: list[str] = field(default_factory=list)  # the first few

    @property
    def records_read(self) -> int:
        """The number of records in all logs."""
        return sum(log.records for log in self.logs)

    @property
    def gaps(self) -> list[str]:
        """What the logs show to be missing."""
        return [secrets.mask_text(gap) for log in self.logs for gap in log.end.gaps]

    @property
    def skipped(self) -> Counter[str]:
        """The number of skipped records, by reason."""
        return sum((log.skipped for log in self.logs), Counter[str]())


class _Rehearsed(Exception):
    """Ends the batch of a dry run without storing it."""


def import_log(
    job: Job,
    reading: LogReading,
    *,
    grant: str | None = None,
    dry_run: bool = False,
    show: Progress = lambda done, total: None,
) -> Imported:
    """Record a log's calls and outcomes as imported receipts, followed by the log's digest.

    The job is locked only while receipts are written, and not while the log is read.
    """
    if "imported" not in job.terms.admitted_levels:
        raise UsageError(
            f"the work order asks for {job.order.level} calls, so it admits no log; start a job "
            'whose work order has level = "imported"'
        )
    with staged(reading, job.workspace, show) as stage:
        imported = Imported(stage.log_format, stage.logs, housekeeping=stage.places.housekeeping)
        with suppress(_Rehearsed), job.batch():
            _Importer(job, stage, grant, imported).run(show)
            if dry_run:
                raise _Rehearsed
    return imported


class _Importer:
    def __init__(self, job: Job, stage: Stage, grant: str | None, imported: Imported) -> None:
        self._job, self._stage, self._grant, self._imported = job, stage, grant, imported
        grants = [] if grant else [name for name in job.state.grants if name != ROOT_GRANT]
        self._agents = {name.lower(): name for name in grants} | {name: name for name in grants}
        # Without a named revision, the base is the tree at the job's start. It already holds the
        # changes of earlier calls, so those would escape the write roots.
        self._earliest = job.order.issued_at if job.store.setting(UNNAMED_BASE_SETTING) else ""
        self._names = [secrets.mask_text(log.end.name) for log in stage.logs]

    def run(self, show: Progress) -> None:
        stage, store = self._stage, self._job.store
        earlier = (store.setting(_LOGS_SETTING) or b"").decode().split()
        for digest in earlier:
            stage.add_known(store.setting(f"{_LOGS_SETTING}:{digest}") or b"")
        is_new = [log.end.sha256 not in earlier for log in stage.logs]
        keys = [bytearray() for _ in stage.logs]
        for done, (call, key) in enumerate(stage.calls()):
            if not is_new[call.log]:
                stage.skip(call, "imported before")
            elif call.was_blocked and self._job.terms.version is V1:
                # Version 1 could only say that it went ahead.
                stage.skip(call, "a blocked call, which a job of version 1 cannot record")
                self._imported.blocked += 1
            else:
                self._record(call)
                keys[call.log] += key
            if not done % 256:
                show(done, stage.size)
        new = [number for number, _ in enumerate(stage.logs) if is_new[number]]
        followed = store.setting(_FOLLOWED_SETTING) or b""
        has_calls = self._imported.calls or self._imported.blocked or (new and stage.known_copies)
        if not (has_calls or any(stage.logs[number].files for number in new)):
            # Whoever imports each file of a folder comes to the sub-agents' logs a second time.
            if stage.logs[0].end.sha256.encode() in followed:
                return
            raise UsageError(f"{self._names[0]} has been imported into this job before")
        for number in new:
            log = stage.logs[number]
            self._record_digest(self._names[number], log)
            store.set(f"{_LOGS_SETTING}:{log.end.sha256}", bytes(keys[number]))
            earlier.append(log.end.sha256)
        store.set(_LOGS_SETTING, " ".join(earlier).encode())
        if others := [log.end.sha256.encode() for log in stage.logs[1:]]:
            store.set(_FOLLOWED_SETTING, b" ".join([followed, *others]))

    def _record(self, call: StagedCall) -> None:
        imported, name = self._imported, self._names[call.log]
        logged_at = None if call.seconds is None else to_time(call.seconds)
        try:
            if logged_at and logged_at < self._earliest:
                raise UsageError(
                    "the call is older than the job, whose base may hold its changes already; "
                    "start a job whose `base` names the revision that the work started from"
                )
            answer = self._job.ask(
                call.tool,
                call.arguments,
                reads=call.reads,
                writes=call.writes,
                grant=self._grant_of(call.agent or ""),
                origin=Origin(source=name, line=call.line, logged_at=logged_at),
                blocked=call.was_blocked,
                paths_known=not call.may_hide_paths,
                subagent=call.subagent,
                programs=call.programs,
            )
            if (outcome := call.outcome) and not call.was_blocked:
                self._job.record_outcome(
                    answer.sequence,
                    outcome.status or "unknown",
                    output=outcome.output,
                    reason=outcome.reason if outcome.status else _NO_STATUS,
                )
                imported.outcomes += 1
        except UsageError as error:
            raise UsageError(f"{name} line {call.line}: {error}") from None
        imported.calls += 1
        imported.blocked += call.was_blocked
        imported.unknown_paths += call.may_hide_paths
        imported.unknown_outcomes += call.outcome is not None and call.outcome.status is None
        imported.undated += logged_at is None
        if answer.breaches:
            imported.breaching_calls += 1
            if len(imported.breaches) < _BREACHES_LISTED:
                imported.breaches += [breach.message for breach in answer.breaches]

    def _grant_of(self, agent: str) -> str | None:
        return self._agents.get(agent) or self._agents.get(agent.lower()) or self._grant

    def _record_digest(self, name: str, log: Log) -> None:
        self._job.record_import(
            name,
            self._stage.log_format,
            log.end.sha256,
            log.end.size,
            records_read=log.records,
            records_skipped=log.skipped.total(),
            gaps=log.end.gaps,
            evidence={file.name: file.chunks() for file in log.files},
        )
