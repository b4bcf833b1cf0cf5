"""`owp-bundle proxy`: put admission in front of an MCP server."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import PathRules
from owp_verify.cli.commands import App
from owp_verify.cli.job_access import open_gate
from owp_verify.cli.job_options import (
    ActingGrant,
    JobFolder,
    KeyFolder,
)
from owp_verify.cli.program import print_message
from owp_verify.producer.clients.tool_paths import parse_path_rule
from owp_verify.producer.live.mcp_session import Session
from owp_verify.producer.live.proxy import Proxy

# Everything after the server's name belongs to the server, even if it looks like an option.
app = App()


@app.command(context_settings={"allow_interspersed_args": False})
def proxy_command(
    *,
    server: Annotated[
        list[str], Argument(metavar="-- SERVER...", description="The server's command.")
    ],
    job: JobFolder,
    keys: KeyFolder,
    grant: ActingGrant = None,
    path: PathRules = None,
    prefix: Annotated[
        str,
        Option(
            metavar="TEXT",
            show_default=False,
            description="Put before each tool's name, to tell servers apart.",
        ),
    ] = "",
    relative_to: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            description="Where the server's relative paths start. Default: the current folder.",
        ),
    ] = None,
) -> None:
    """Run an MCP server on stdio, and let only the calls that the grant allows reach it.

    \b
    Examples:
      owp-bundle proxy --job job --keys keys -- python server.py
      owp-bundle proxy --path 'lint:file=read' --prefix tools. -- ./server --verbose
    """
    rules = [parse_path_rule(rule) for rule in path or ()]
    gate = open_gate(job, keys, grant)
    if gate.job.state.closing:
        raise UsageError(f"the job {job} is closed, so no call could be recorded")
    cwd = os.path.realpath(relative_to or ".")
    session = Session(gate, cwd, lambda line: print_message(f"owp-bundle: {line}"), rules, prefix)
    with gate.job:
        code = Proxy(session, server, keys).run()
    sys.exit(code)
