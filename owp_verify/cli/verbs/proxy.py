"""`owp-bundle proxy`: put admission in front of an MCP server."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from owp_verify.cli.admission_options import PathRules
from owp_verify.cli.commands import App
from owp_verify.cli.job_access import open_admission
from owp_verify.cli.job_options import (
    ActingGrant,
    JobFolder,
    KeyFolder,
)
from owp_verify.cli.program import print_message
from owp_verify.producer.clients.tool_paths import parse_path_rule
from owp_verify.producer.confinement import choose_mechanism, confine_server
from owp_verify.producer.job.private_keys import environment_without_keys
from owp_verify.producer.live.mcp_session import Session, server_folders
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
            description="Where the server's relative paths start. Default: the current folder, "
            "and each that the server's command or the client's roots name.",
        ),
    ] = None,
    unconfined: Annotated[
        bool,
        Option("--unconfined", description="Let the server read the keys and write anywhere."),
    ] = False,
) -> None:
    """Run an MCP server on stdio, and let only the calls that the grant allows reach it.

    \b
    Examples:
      owp-bundle proxy --job job --keys keys -- python server.py
      owp-bundle proxy --path 'lint:file=read' --prefix tools. -- ./server --verbose
    """
    rules = [parse_path_rule(rule) for rule in path or ()]
    admission = open_admission(job, keys, grant)
    if admission.job.state.closing:
        raise UsageError(f"the job {job} is closed, so no call could be recorded")
    folders = [os.path.realpath(relative_to)] if relative_to else server_folders(server)
    session = Session(admission, folders, _warn, rules, prefix, follows_roots=not relative_to)
    confined = confine_server(
        choose_mechanism(unconfined=unconfined),
        Path(admission.workspace),
        hidden=[Path(job), Path(keys)],
        environment=environment_without_keys(keys),
    )
    with admission.job, confined as box:
        box.folder = Path.cwd()
        box.access.writable += admission.outer_write_roots()
        code = Proxy(session, server, box).run()
    for note in box.notes:
        _warn(note)
    sys.exit(code)


def _warn(line: str) -> None:
    print_message(f"owp-bundle: {line}")
