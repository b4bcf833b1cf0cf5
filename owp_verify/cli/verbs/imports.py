"""`owp-bundle import`: record the calls of an unsigned log, or draft a work order from it."""

from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import PathRules
from owp_verify.cli.file_options import (
    Force,
    LimitSettings,
    parse_limits,
)
from owp_verify.cli.job_access import open_job
from owp_verify.cli.job_options import (
    ActingGrant,
    KeyFolder,
    OptionalJobFolder,
)
from owp_verify.cli.printing import print_lines
from owp_verify.cli.progress import progress
from owp_verify.producer.clients.tool_paths import parse_path_rule
from owp_verify.producer.importing import Imported, LogReading, import_log
from owp_verify.producer.ledgers import Source
from owp_verify.producer.ledgers.logs.times import TimeReader
lazy from owp_verify.producer.importing.drafting import draft_from_log
lazy from owp_verify.producer.orders import write_order_file


def import_command(
    *,
    log: Annotated[str, Argument(metavar="LOG", description="A file, a folder or a database URL.")],
    keys: KeyFolder,
    job: OptionalJobFolder = None,
    grant: ActingGrant = None,
    dry_run: Annotated[
        bool, Option("--dry-run", description="Report, and record nothing.")
    ] = False,
    log_format: Annotated[
        str | None, Option("--format", metavar="NAME", description="If it is not recognised.")
    ] = None,
    root: Annotated[
        str | None,
        Option(metavar="FOLDER", description="Where the repository was when the log was written."),
    ] = None,
    path: PathRules = None,
    query: Annotated[
        str | None, Option(metavar="SQL", description="Selects the calls in a database.")
    ] = None,
    mapping: Annotated[
        list[str] | None,
        Option("--map", metavar="FIELD=COLUMN", description="For a table. Repeatable."),
    ] = None,
    time_zone: Annotated[
        str | None, Option(metavar="ZONE", description="For times that have none.")
    ] = None,
    time_format: Annotated[
        str | None, Option(metavar="FORMAT", description="As for strptime.")
    ] = None,
    allow_missing: Annotated[
        bool,
        Option(
            "--allow-missing",
            description="Go on without a sub-agent's file, or arguments that are cut short.",
        ),
    ] = False,
    limit: LimitSettings = None,
    draft_order: Annotated[
        str | None,
        Option(metavar="FILE", description="Import nothing; draft a work order from the log."),
    ] = None,
    repo: Annotated[
        str, Option(metavar="FOLDER", description="For the draft: the workspace.")
    ] = ".",
    base: Annotated[
        str | None, Option(metavar="REVISION", description="For the draft: where the work started.")
    ] = None,
    objective: Annotated[str | None, Option(metavar="TEXT", description="For the draft.")] = None,
    check: Annotated[
        list[str] | None, Option(metavar="COMMAND", description="For the draft. Repeatable.")
    ] = None,
    force: Force = False,
) -> None:
    """Record the calls of an unsigned log: Claude Code, Codex, Gemini CLI, OTLP or a table.

    \b
    Examples:
      owp-bundle import session.jsonl --job job --keys keys
      owp-bundle import calls.csv --map tool=Action --time-zone Europe/Berlin --job job --keys keys
      owp-bundle import session.jsonl --draft-order work-order.toml --base main --keys keys
    """
    times = TimeReader(time_zone, time_format)
    source = Source(log, query, _columns(mapping), times, allow_missing, parse_limits(limit))
    reading = LogReading(source, log_format, root, [parse_path_rule(rule) for rule in path or ()])
    if draft_order is not None:
        _draft(reading, draft_order, repo, keys, base, objective, check or [], force)
        return
    if job is None:
        raise UsageError(
            "name the job with --job; if there is none yet, --draft-order FILE drafts its work "
            "order from this log, for `owp-bundle start`"
        )
    if base or objective or check or repo != ".":
        raise UsageError("--repo, --base, --objective and --check are for --draft-order")
    with open_job(job, keys) as opened, progress("Importing") as show:
        imported = import_log(opened, reading, grant=grant, dry_run=dry_run, show=show)
    print_lines(_summary(imported, dry_run))


def _columns(settings: list[str] | None) -> dict[str, str]:
    """Parse the --map options into a column name for each field."""
    columns: dict[str, str] = {}
    for setting in settings or ():
        field, equals, column = setting.partition("=")
        field = field.strip().lower().replace("-", "_")
        if not equals or columns.setdefault(field, column.strip()) != column.strip():
            raise UsageError("--map takes FIELD=COLUMN, once for each field")
    return columns


def _summary(imported: Imported, dry_run: bool) -> list[str]:
    """Return the lines that tell the user what was imported and what was skipped."""
    read, skipped = imported.records_read, imported.skipped
    lines = [f"Format {imported.log_format}"]
    for log in imported.logs:
        lines += filter(None, [f"Log {log.end.name} sha256:{log.end.sha256}", log.end.note])
    lines.append(f"Records: {read} read, {read - skipped.total()} used, {skipped.total()} skipped")
    lines += [f"  {count} skipped: {reason}" for reason, count in skipped.most_common()]
    files = sum(len(log.files) for log in imported.logs)
    lines.append(
        f"{'Would record' if dry_run else 'Recorded'} {imported.calls} call(s) and "
        f"{imported.outcomes} outcome(s)" + (f", and {files} file(s) as evidence" if files else "")
    )
    if imported.undated:
        lines.append(f"{imported.undated} call(s) have no time, and count as made now.")
    lines += _limits_of_log(imported)
    if imported.breaching_calls:
        count = imported.breaching_calls
        lines.append(f"{count} call(s) broke the work order, so verification will give REFUTED:")
        lines += [f"  {breach}" for breach in imported.breaches]
    return lines


def _limits_of_log(imported: Imported) -> list[str]:
    """Say what the log leaves open, and what follows for the verdict."""
    counted = {
        "call(s) were blocked, and never ran.": imported.blocked,
        "outcome(s) are unknown: the log does not say how those ended.": imported.unknown_outcomes,
        "path(s) are the client's own files or a dependency's source, and are left out.": (
            imported.housekeeping
        ),
        "call(s) may touch files that the log does not name, so `authorized` will be UNKNOWN.": (
            imported.unknown_paths
        ),
    }
    lines = [f"{count} {text}" for text, count in counted.items() if count]
    if imported.gaps:
        lines.append("The log is incomplete, so `authorized` will be UNKNOWN:")
        lines += [f"  {gap}" for gap in imported.gaps]
    return lines


def _draft(
    reading: LogReading,
    output: str,
    repo: str,
    keys: str,
    base: str | None,
    objective: str | None,
    checks: list[str],
    force: bool,
) -> None:
    """Write a work order that allows what the log shows, and say what it leaves out."""
    with progress("Reading") as show:
        drafted = draft_from_log(
            reading, repo, keys, base=base, objective=objective, checks=checks, show=show
        )
    write_order_file(drafted.order, output, overwrite=force)
    print_lines([f"Wrote {output} from {drafted.calls} call(s); `owp-bundle start` signs it."])
    print("It allows what the agent did. Narrow it to what the agent was meant to do.")
    if drafted.left_out:
        print("It does not allow these, so they will give REFUTED unless you add them:")
        print_lines(f"  {use}" for use in drafted.left_out)
    if not checks:
        print("It requires no check, so the claim `tested` will stay UNKNOWN.")
