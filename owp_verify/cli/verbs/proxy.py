"""owp-bundle proxy"""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.gate_options import GrantOption, PathRulesOption, open_gate
from owp_verify.cli.job_options import JobOption, KeysOption
from owp_verify.cli.running import say
from owp_verify.producer.attachments.mcp_session import Session
from owp_verify.producer.attachments.proxy import Proxy
from owp_verify.producer.tool_paths import parse_path_rule

app = typer.Typer()


@app.command("proxy", context_settings={"allow_interspersed_args": False})
def proxy_command(
    server: Annotated[list[str], Argument(metavar="-- SERVER...", help="The server's command.")],
    job: JobOption,
    keys: KeysOption,
    grant: GrantOption = None,
    path: PathRulesOption = None,
    prefix: Annotated[
        str, Option(metavar="TEXT", help="Put before each tool's name, to tell servers apart.")
    ] = "",
    relative_to: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="Where the server starts a relative path from. Default: the current folder.",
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
    session = Session(gate, cwd, lambda line: say(f"owp-bundle: {line}"), rules, prefix)
    with gate.job:
        code = Proxy(session, server).run()
    raise typer.Exit(code)
