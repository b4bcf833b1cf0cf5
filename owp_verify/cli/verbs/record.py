"""owp-bundle ask, outcome, read"""

import os
from hashlib import file_digest
from pathlib import Path
from typing import get_args

import click

from bundle_format.errors import UsageError
from bundle_format.wire.open_receipts import Status
from owp_verify.cli.job_options import (
    arguments_option,
    call_arguments,
    content_of,
    grant_option,
    holder_of,
    job_option,
    keys_option,
    open_job,
    print_answer,
    receipt_argument,
)
from owp_verify.cli.program import PATH, Repeated, flag, option, repeated
from owp_verify.producer.paths import resolved_path, resolved_paths
lazy from owp_verify.trust.trust_file import parse_time


@click.command()
@click.argument("tool", metavar="TOOL", help="Its name, as the grant's patterns match it.")
@job_option
@keys_option
@arguments_option
@repeated("--read", metavar="PATH", type=PATH, help="What it reads, from the current folder.")
@repeated("--write", metavar="PATH", type=PATH, help="What it writes, from the current folder.")
@grant_option
@flag("--signed", help="Sign as the grant's holder, even if the level needs none.")
def ask_command(
    tool: str,
    job: str,
    keys: str,
    arguments: str | None,
    read: Repeated,
    write: Repeated,
    grant: str | None,
    signed: bool,
) -> None:
    """Record whether a call may go ahead, and print the receipt's number. A denial exits with 4.

    \b
    Examples:
      call=$(owp-bundle ask edit --write src/app.py) && edit src/app.py
    """
    value = call_arguments(arguments)
    with open_job(job, keys) as opened:
        is_signed = signed or opened.order.level == "signed"
        agent = holder_of(opened, keys, grant) if is_signed else None
        root = opened.workspace or os.getcwd()
        reads, writes = (
            [path for given in paths or () for path in resolved_paths(given, os.getcwd(), root)]
            for paths in (read, write)
        )
        print_answer(opened.ask(tool, value, reads=reads, writes=writes, grant=grant, agent=agent))


@click.command()
@receipt_argument
@job_option
@keys_option
@option("--status", type=click.Choice(get_args(Status)), default="succeeded")
@option("--reason", metavar="TEXT", help="Why it failed or was blocked.")
@option("--result", metavar="FILE", type=PATH, help="The call's output; - reads standard input.")
@repeated("--evidence", metavar="FILE", type=PATH, help="Goes into the bundle.")
def outcome_command(
    call: int,
    job: str,
    keys: str,
    status: Status,
    reason: str | None,
    result: str | None,
    evidence: Repeated,
) -> None:
    """Record how an allowed call ended."""
    if status != "succeeded" and not reason:
        raise UsageError(f"say with --reason why the call {status}")
    files = {Path(file).name: Path(file) for file in evidence or ()}
    if len(files) < len(set(evidence or ())):
        raise UsageError("two files of --evidence have the same name")
    output = None if result is None else content_of(result)
    with open_job(job, keys) as opened:
        print_answer(
            opened.record_outcome(call, status, output=output, reason=reason, evidence=files)
        )


@click.command()
@click.argument("file", metavar="FILE", type=PATH)
@job_option
@keys_option
@option("--name", metavar="NAME", help="What FILE is a copy of. Default: it is itself.")
@option("--revision", metavar="TEXT", help="Its version, as its source names it.")
@option("--observed-at", metavar="TIME", help="When it was fetched. Default: now.")
@flag("--keep", help="Put its content into the bundle.")
@grant_option
def read_command(
    file: str,
    job: str,
    keys: str,
    name: str | None,
    revision: str | None,
    observed_at: str | None,
    keep: bool,
    grant: str | None,
) -> None:
    """Record whether the agent may use a document. A denial exits with 4.

    \b
    Examples:
      owp-bundle read docs/policy.md
      owp-bundle read /tmp/page.html --name wiki/refunds --revision 41
    """

    with open_job(job, keys) as opened:
        root = opened.workspace or os.getcwd()
        path = resolved_path(file, os.getcwd(), root)
        content: bytes | tuple[str, int]
        if keep or opened.order.record_content:
            content = content_of(file)
        else:
            with open(file, "rb") as source:
                content = file_digest(source, "sha256").hexdigest(), source.tell()
        answer = opened.record_read(
            name or path,
            content,
            revision=revision,
            observed_at=parse_time(observed_at, "--observed-at"),
            # A named copy outside the tree is the document; where it was saved does not matter.
            path=None if name and path.startswith("/") else path,
            grant=grant,
            keep=keep or None,
        )
    print_answer(answer)
