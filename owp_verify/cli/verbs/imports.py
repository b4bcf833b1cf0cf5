"""owp-bundle import"""

from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.gate_options import GrantOption, PathRulesOption
from owp_verify.cli.job_options import ForceOption, KeysOption, open_job
from owp_verify.cli.progress import progress
from owp_verify.cli.running import parse_limits
from owp_verify.producer.importing import Imported, LogReading, import_log
from owp_verify.producer.ledgers import Source
from owp_verify.producer.ledgers.times import TimeReader
from owp_verify.producer.tool_paths import parse_path_rule
from owp_verify.reports.plain import inert

app = typer.Typer()

Text = str | None
Many = list[str] | None


@app.command("import")
def import_command(
    log: Annotated[str, Argument(metavar="LOG", help="A file, a folder or a database URL.")],
    keys: KeysOption,
    job: Annotated[Text, Option("--job", envvar="OWP_JOB", metavar="JOB")] = None,
    grant: GrantOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and record nothing.")] = False,
    log_format: Annotated[
        Text, Option("--format", metavar="NAME", help="If it is not recognised.")
    ] = None,
    root: Annotated[
        Text, Option(metavar="FOLDER", help="Where the repository was when the log was written.")
    ] = None,
    path: PathRulesOption = None,
    query: Annotated[Text, Option(metavar="SQL", help="Selects the calls in a database.")] = None,
    mapping: Annotated[
        Many, Option("--map", metavar="FIELD=COLUMN", help="For a table. Repeatable.")
    ] = None,
    time_zone: Annotated[Text, Option(metavar="ZONE", help="For times that have none.")] = None,
    time_format: Annotated[Text, Option(metavar="FORMAT", help="As for strptime.")] = None,
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Go on without a sub-agent's file.")
    ] = False,
    limit: Annotated[Many, Option(metavar="NAME=NUMBER", help="Change a limit on input.")] = None,
    draft_order: Annotated[
        Text, Option(metavar="FILE", help="Import nothing; draft a work order from the log.")
    ] = None,
    repo: Annotated[str, Option(metavar="FOLDER", help="For the draft: the workspace.")] = ".",
    base: Annotated[
        Text, Option(metavar="REVISION", help="For the draft: where the work started.")
    ] = None,
    objective: Annotated[Text, Option(metavar="TEXT", help="For the draft.")] = None,
    check: Annotated[Many, Option(metavar="COMMAND", help="For the draft. Repeatable.")] = None,
    force: ForceOption = False,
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
    for line in _summary(imported, dry_run):
        print(inert(line))


def _columns(settings: Many) -> dict[str, str]:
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
    base: Text,
    objective: Text,
    checks: list[str],
    force: bool,
) -> None:
    from owp_verify.producer.importing.drafting import draft_from_log
    from owp_verify.producer.orders import write_order_file

    with progress("Reading") as show:
        drafted = draft_from_log(
            reading, repo, keys, base=base, objective=objective, checks=checks, show=show
        )
    write_order_file(drafted.order, output, overwrite=force)
    print(inert(f"Wrote {output} from {drafted.calls} call(s); `owp-bundle start` signs it."))
    print("It allows what the agent did. Narrow it to what the agent was meant to do.")
    if drafted.left_out:
        print("It does not allow these, so they will give REFUTED unless you add them:")
        for use in drafted.left_out:
            print(inert(f"  {use}"))
    if not checks:
        print("It requires no check, so the claim `tested` will stay UNKNOWN.")
