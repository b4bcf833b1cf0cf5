"""owp-bundle import"""

import click

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import path_rules_option
from owp_verify.cli.file_options import force_option
from owp_verify.cli.job_options import grant_option, keys_option, open_job, optional_job_option
from owp_verify.cli.printing import print_lines
from owp_verify.cli.program import (
    PATH,
    Repeated,
    flag,
    limit_option,
    option,
    parse_limits,
    repeated,
)
from owp_verify.cli.progress import progress
from owp_verify.producer.importing import Imported, LogReading, import_log
from owp_verify.producer.ledgers import Source
from owp_verify.producer.ledgers.logs.times import TimeReader
from owp_verify.producer.live.tool_paths import parse_path_rule
lazy from owp_verify.producer.importing.drafting import draft_from_log
lazy from owp_verify.producer.orders import write_order_file


@click.command()
@click.argument("log", metavar="LOG", type=PATH, help="A file, a folder or a database URL.")
@keys_option
@optional_job_option
@grant_option
@flag("--dry-run", help="Report, and record nothing.")
@option("--format", "log_format", metavar="NAME", help="If it is not recognised.")
@option(
    "--root", metavar="FOLDER", type=PATH, help="Where the repository was when the log was written."
)
@path_rules_option
@option("--query", metavar="SQL", help="Selects the calls in a database.")
@repeated("--map", "mapping", metavar="FIELD=COLUMN", help="For a table. Repeatable.")
@option("--time-zone", metavar="ZONE", help="For times that have none.")
@option("--time-format", metavar="FORMAT", help="As for strptime.")
@flag("--allow-missing", help="Go on without a sub-agent's file, or arguments that are cut short.")
@limit_option
@option(
    "--draft-order",
    metavar="FILE",
    type=PATH,
    help="Import nothing; draft a work order from the log.",
)
@option("--repo", metavar="FOLDER", type=PATH, default=".", help="For the draft: the workspace.")
@option("--base", metavar="REVISION", help="For the draft: where the work started.")
@option("--objective", metavar="TEXT", help="For the draft.")
@repeated("--check", metavar="COMMAND", help="For the draft. Repeatable.")
@force_option
def import_command(
    log: str,
    keys: str,
    job: str | None,
    grant: str | None,
    dry_run: bool,
    log_format: str | None,
    root: str | None,
    path: Repeated,
    query: str | None,
    mapping: Repeated,
    time_zone: str | None,
    time_format: str | None,
    allow_missing: bool,
    limit: Repeated,
    draft_order: str | None,
    repo: str,
    base: str | None,
    objective: str | None,
    check: Repeated,
    force: bool,
) -> None:
    """Record the calls of an unsigned log: Claude Code, Codex, OpenTelemetry, or any table.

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


def _columns(settings: Repeated) -> dict[str, str]:
    columns: dict[str, str] = {}
    for setting in settings or ():
        field, equals, column = setting.partition("=")
        field = field.strip().lower().replace("-", "_")
        if not equals or columns.setdefault(field, column.strip()) != column.strip():
            raise UsageError("--map takes FIELD=COLUMN, once for each field")
    return columns


def _summary(imported: Imported, dry_run: bool) -> list[str]:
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
    if imported.breaching_calls:
        count = imported.breaching_calls
        lines.append(f"{count} call(s) broke the work order, so verification will give REFUTED:")
        lines += [f"  {breach}" for breach in imported.breaches]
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
