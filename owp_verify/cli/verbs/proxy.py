"""owp-bundle proxy"""

import os
import sys
from pathlib import Path

import click

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import open_gate, path_rules_option
from owp_verify.cli.job_options import grant_option, job_option, keys_option
from owp_verify.cli.program import PATH, Repeated, arguments, option, print_message
from owp_verify.producer.live.mcp_session import Session
from owp_verify.producer.live.proxy import Proxy
from owp_verify.producer.live.tool_paths import parse_path_rule


@click.command(context_settings={"allow_interspersed_args": False})
@arguments("server", metavar="-- SERVER...", type=PATH, required=True, help="The server's command.")
@job_option
@keys_option
@grant_option
@path_rules_option
@option(
    "--prefix",
    metavar="TEXT",
    default="",
    show_default=False,
    help="Put before each tool's name, to tell servers apart.",
)
@option(
    "--relative-to",
    metavar="FOLDER",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where the server starts a relative path from. Default: the current folder.",
)
def proxy_command(
    server: list[str],
    job: str,
    keys: str,
    grant: str | None,
    path: Repeated,
    prefix: str,
    relative_to: Path | None,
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
