"""`owp-bundle audit`: account for every commit in a range."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from enum import StrEnum
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from bundle_format.signatures.public_keys import files_in
from owp_verify.cli.file_options import LimitSettings, check_output, parse_limits
from owp_verify.cli.inputs import protect
from owp_verify.cli.program import print_message
from owp_verify.cli.progress import progress
from owp_verify.git.clone import open_clone
from owp_verify.repository.audit import Audit
from owp_verify.repository.audit_reports import lines
from owp_verify.repository.audit_reports.rows import Row, Summary, row_of, sample_of
from owp_verify.repository.team_trust import DEFAULT_TRUST
from owp_verify.trust.keys import Trust
from owp_verify.trust.trust_file import parse_present, parse_trust_file
lazy from owp_verify.producer.job.files import new_file
lazy from owp_verify.repository.audit_reports import page, statement


class AuditFormat(StrEnum):
    """The formats of an audit."""

    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    HTML = "html"
    MARKDOWN = "markdown"
    IN_TOTO = "in-toto"


_SUFFIXES = {".json": "json", ".jsonl": "json", ".csv": "csv", ".html": "html", ".md": "markdown"}


def audit_command(
    *,
    commits: Annotated[
        str,
        Argument(metavar="FROM..TO", description="The commits after FROM. A lone TO audits all."),
    ],
    form: Annotated[
        AuditFormat | None,
        Option(
            "--format", case_sensitive=False, description="Default: text, or by the file's ending."
        ),
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", description="Write the report here.")
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, description="Show only N changes, chosen by --seed.")
    ] = None,
    seed: Annotated[
        str | None,
        Option(metavar="S", description="Any text. The same seed gives the same sample."),
    ] = None,
    trust: Annotated[
        str | None,
        Option(metavar="FILE", description="Your own trust file, so that only your keys count."),
    ] = None,
    trust_path: Annotated[
        str, Option(metavar="PATH", description="Where the repository keeps its trust file.")
    ] = DEFAULT_TRUST,
    target: Annotated[
        str | None,
        Option(metavar="BRANCH", description="Count only acceptances for this branch."),
    ] = None,
    at: Annotated[
        str | None,
        Option(
            metavar="TIME", description='The present, or "now", for keys that have an end date.'
        ),
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, description="How many cores to use. Default: all.")
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", description="A Dask scheduler whose workers see this clone."),
    ] = None,
    limit: LimitSettings = None,
) -> None:
    """Check that every change in a range was authorized, tested and accepted.

    Run it in a clone. Each commit on the first-parent line is covered, exempt, or an exception with
    its reason. It exits as owp-verify does for the worst change, also if it shows only a sample.

    \b
    Examples:
      owp-bundle audit v1.4..v1.5
      owp-bundle audit v1.4..v1.5 -o audit.html
      owp-bundle audit v1.4..v1.5 --format csv --sample 25 --seed 2027-Q1
    """
    form = form or AuditFormat(_SUFFIXES.get(Path(output or "").suffix.lower(), "text"))
    if (sample is None) != (seed is None):
        raise UsageError("--sample and --seed go together, so that the sample can be repeated")
    if sample and form is AuditFormat.IN_TOTO:
        raise UsageError("an in-toto Statement is about the whole range; leave out --sample")
    if output:
        protect([], {"trust": trust}, [output])
        check_output(output, force=True)
    with ExitStack() as stack:
        rows, summary = start_audit(
            stack, commits, trust, trust_path, at, jobs, scheduler, parse_limits(limit), target
        )
        if sample and seed is not None:
            summary.sample = f"This is a sample of at most {sample}, with the seed {seed}."
            rows = sample_of(rows, sample, seed)
        elif not output and sys.stdout.isatty():
            rows = list(rows)  # the lines wait for the progress bar to leave the terminal
        file = (
            stack.enter_context(new_file(Path(output), overwrite=True))
            if output
            else sys.stdout.buffer
        )
        # Excel takes a CSV file for UTF-8 only if it starts with a byte order mark.
        file.write("\ufeff".encode() if output and form is AuditFormat.CSV else b"")
        for piece in _renderer(form)(rows, summary):
            file.write(piece.encode(errors="backslashreplace"))
    if output or form is not AuditFormat.TEXT:
        print_message(summary.headline)
    sys.exit(summary.exit_code)


def start_audit(
    stack: ExitStack,
    commits: str,
    trust: str | None = None,
    trust_path: str = DEFAULT_TRUST,
    at: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    target: str | None = None,
) -> tuple[Iterable[Row], Summary]:
    """Start auditing the current folder's clone. The summary is complete once the rows are read."""
    start, dots, end = commits.rpartition("..")
    if start.endswith(".") or (dots and not start):
        raise UsageError("give the range as FROM..TO, such as v1.4..v1.5")
    clone, end = stack.enter_context(open_clone()), end or "HEAD"
    pinned, digest = _read_pinned(trust) if trust else (None, None)
    audit = Audit(
        clone,
        start or None,
        end,
        trust_path=trust_path,
        pinned=pinned,
        target=target,
        at=parse_present(at, "--at"),
        limits=limits,
        jobs=jobs or os.process_cpu_count() or 1,
        scheduler=scheduler,
    )
    last = clone.describe(clone.commit(end))
    summary = Summary(
        clone.commit(start) if start else None, last.id, last.tree, commits, audit.tips
    )

    summary.pinned, summary.target = digest, target

    def rows() -> Iterator[Row]:
        with progress("Auditing", len(audit.commits)) as show:
            for change in audit:
                summary.count(row := row_of(change))
                show(summary.commits)
                yield row

    return rows(), summary


def _read_pinned(path: str) -> tuple[Trust, str]:
    """The auditor's trust file and its SHA-256. It is read once, since it may be a pipe."""
    content = Path(path).read_bytes()
    return parse_trust_file(content, path, files_in(Path(path).parent)), sha256(content).hexdigest()


def _renderer(form: AuditFormat) -> Callable[[Iterable[Row], Summary], Iterator[str]]:
    match form:
        case AuditFormat.HTML:
            return page.render
        case AuditFormat.IN_TOTO:
            return statement.render
        case AuditFormat.JSON:
            return lines.json_lines
        case AuditFormat.CSV:
            return lines.spreadsheet
        case AuditFormat.MARKDOWN:
            return lines.markdown
    return lines.text
