"""`owp-bundle ask`, `outcome` and `read`: record an agent's calls from a script."""

import os
from hashlib import file_digest
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.wire.open_receipts import Status
from owp_verify.cli.job_access import holder_of, open_job
from owp_verify.cli.job_options import (
    ActingGrant,
    CallArguments,
    JobFolder,
    KeyFolder,
    ReceiptNumber,
    call_arguments,
    content_of,
    print_answer,
)
from owp_verify.producer.paths import resolved_path, resolved_paths
lazy from owp_verify.trust.trust_file import parse_time


def ask_command(
    *,
    tool: Annotated[
        str, Argument(metavar="TOOL", description="Its name, as the grant's patterns match it.")
    ],
    job: JobFolder,
    keys: KeyFolder,
    arguments: CallArguments = None,
    read: Annotated[
        list[str] | None,
        Option(metavar="PATH", description="What it reads, from the current folder."),
    ] = None,
    write: Annotated[
        list[str] | None,
        Option(metavar="PATH", description="What it writes, from the current folder."),
    ] = None,
    grant: ActingGrant = None,
    signed: Annotated[
        bool,
        Option("--signed", description="Sign as the grant's holder, even if the level needs none."),
    ] = False,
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


def outcome_command(
    *,
    call: ReceiptNumber,
    job: JobFolder,
    keys: KeyFolder,
    status: Annotated[Status, Option(description="How it ended.")] = "succeeded",
    reason: Annotated[
        str | None, Option(metavar="TEXT", description="Why it failed or was blocked.")
    ] = None,
    result: Annotated[
        str | None, Option(metavar="FILE", description="The call's output; - reads standard input.")
    ] = None,
    evidence: Annotated[
        list[str] | None, Option(metavar="FILE", description="Goes into the bundle.")
    ] = None,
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


def read_command(
    *,
    file: Annotated[str, Argument(metavar="FILE", description="The document.")],
    job: JobFolder,
    keys: KeyFolder,
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", description="What FILE is a copy of. Default: it is itself."
        ),
    ] = None,
    revision: Annotated[
        str | None, Option(metavar="TEXT", description="Its version, as its source names it.")
    ] = None,
    observed_at: Annotated[
        str | None, Option(metavar="TIME", description="When it was fetched. Default: now.")
    ] = None,
    keep: Annotated[bool, Option("--keep", description="Put its content into the bundle.")] = False,
    grant: ActingGrant = None,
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
