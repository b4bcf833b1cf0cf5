"""An audit as rows of plain facts, with credentials masked, and a summary of them."""

from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from heapq import nsmallest

from msgspec import Struct, field

from owp_verify.credentials import mask_text
from owp_verify.credentials.masking import masked_command, masked_finding
from owp_verify.replay.policy import command_text
from owp_verify.repository.judging import EXEMPT, JudgedChange
from owp_verify.verdict import Finding, Report, Verdict, worst

PASSING = (Verdict.VERIFIED.name, EXEMPT)
_MOST_PATHS = 100


class Row(Struct, kw_only=True):
    """One change. `committed_at`, `author` and `subject` are from its last commit, and unsigned."""

    commits: list[str]
    committed_at: str
    author: str
    subject: str
    verdict: str
    paths: list[str]  # the first 100
    path_count: int
    ordered_by: list[str]
    accepted_by: list[str]
    findings: list[Finding]
    objective: str | None = None
    ordered_at: str | None = None
    accepted_at: str | None = None
    checks: list[str] = []  # the commands that passed
    agents: list[str] = []  # each client, with its model
    rounds: int = 0
    notes: list[str] = []
    bundle_id: str | None = None

    @property
    def is_exception(self) -> bool:
        """Whether it needed evidence, and that is missing or speaks against it."""
        return self.verdict not in PASSING

    @property
    def reason(self) -> str:
        """Why it is an exception, in one line."""
        return "; ".join(f"{finding.code}: {finding.message}" for finding in self.findings[:3])


class Summary(Struct):
    """What was audited, and the counts over every change, also if only a sample is shown."""

    start: str | None  # the commit before the first, unless the audit starts at the root
    end: str
    end_tree: str
    name: str  # the range as the caller wrote it
    evidence_tips: dict[str, str]
    pinned: str | None = None  # the SHA-256 of the auditor's own trust file
    target: str | None = None  # the branch that acceptances had to name
    sample: str | None = None  # how the shown rows were chosen
    verdicts: Counter[str] = field(default_factory=Counter)
    commits: int = 0
    by_day: dict[str, Counter[str]] = {}

    def count(self, row: Row) -> None:
        """Add one change to the counts."""
        self.verdicts[row.verdict] += 1
        self.commits += len(row.commits)
        self.by_day.setdefault(row.committed_at[:10], Counter())[row.verdict] += 1

    @property
    def exceptions(self) -> int:
        """How many changes are neither VERIFIED nor exempt."""
        return sum(count for verdict, count in self.verdicts.items() if verdict not in PASSING)

    @property
    def verdict(self) -> str:
        """The worst verdict, or EXEMPT if no change needed evidence."""
        verdicts = [Verdict(verdict) for verdict in self.verdicts if verdict != EXEMPT]
        return worst(verdicts).name if verdicts else EXEMPT

    @property
    def exit_code(self) -> int:
        """That of the worst change. An exempt one, or none at all, gives 0."""
        return 0 if self.verdict == EXEMPT else Verdict(self.verdict).exit_code

    @property
    def headline(self) -> str:
        """The audit's answer in one sentence."""
        total, verified = self.verdicts.total(), self.verdicts[Verdict.VERIFIED.name]
        if not total:
            return "The range has no commits."
        return (
            f"{counted(total, 'change')} in {counted(self.commits, 'commit')}: {verified:,} "
            f"authorized, tested and accepted, {self.verdicts[EXEMPT]:,} exempt, and "
            f"{counted(self.exceptions, 'exception')}."
        )

    @property
    def limits(self) -> list[str]:
        """What a reader must know besides."""
        tips = ", ".join(f"{ref} at {tip}" for ref, tip in self.evidence_tips.items())
        limits = [
            self.sample,
            self.pinned and f"The auditor's own trust file, of SHA-256 {self.pinned}, applied.",
            self.target and f"Only acceptances for the branch {self.target} counted.",
            tips and f"The evidence is {tips}. A clone cannot show if a force push removed some.",
        ]
        return list(filter(None, limits))


def counted(number: int, noun: str) -> str:
    """A number and its noun, as in "1 file" and "1,200 files"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def row_of(change: JudgedChange) -> Row:
    """The facts of one judged change."""
    last = change.commits[-1]
    row = Row(
        commits=[commit.id for commit in change.commits],
        committed_at=last.committed_at,
        author=mask_text(last.author),
        subject=mask_text(last.subject),
        verdict=change.verdict,
        paths=list(map(mask_text, change.paths[:_MOST_PATHS])),
        path_count=len(change.paths),
        ordered_by=change.ordered_by,
        accepted_by=change.accepted_by,
        findings=list(map(masked_finding, change.findings)),
    )
    if (report := change.report) and (order := report.work_order):
        accepted = (one for one in report.decisions if one.stands and one.decision == "accepted")
        agents = (" ".join(filter(None, (one.client, one.model))) for one in report.rounds)
        first = report.rounds[0] if report.rounds else order  # a job of version 1 has no rounds
        row.objective, row.ordered_at = mask_text(first.objective), first.issued_at
        row.accepted_at = max((one.decided_at for one in accepted), default=None)
        row.checks = [
            command_text(masked_command(one.command)) for one in report.checks if one.passed
        ]
        row.agents = list(dict.fromkeys(map(mask_text, filter(None, agents))))
        row.rounds, row.notes, row.bundle_id = (
            len(report.rounds) or 1,
            _notes(report),
            report.bundle_id,
        )
    return row


def sample_of(rows: Iterable[Row], size: int, seed: str) -> list[Row]:
    """The changes whose SHA-256 of `SEED COMMIT` is lowest, oldest first."""

    def rank(numbered: tuple[int, Row]) -> bytes:
        return sha256(f"{seed} {numbered[1].commits[-1]}".encode(errors="replace")).digest()

    return [
        row for _, row in sorted(nsmallest(size, enumerate(rows), rank), key=lambda one: one[0])
    ]


def _notes(report: Report) -> list[str]:
    rounds = report.rounds
    overridden = sorted({finding.code for one in rounds for finding in one.overridden})
    failed = sum(check.failed_attempts for check in report.checks)
    denied = sum(one.denied for one in rounds)
    notes = {
        f"a later order overrode {', '.join(overridden)}": overridden,
        "some work was not recorded": any(
            one.unrecorded_paths or not one.recorded for one in rounds
        ),
        "ran unconfined": not rounds
        or any(not (one.confinement and one.checks_confined) for one in rounds),
        f"{counted(denied, 'call')} denied": denied,
        f"a check failed {counted(failed, 'time')} on the same tree": failed,
        "rejected or withdrawn earlier": any(
            one.decision != "accepted" and not one.stands for one in report.decisions
        ),
    }
    return [note for note, applies in notes.items() if applies]
