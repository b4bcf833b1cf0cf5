"""The entry point of `owp-bundle`.

Its imports are lazy, so that the hook does not load typer, and blocks the call if one fails.
"""

import os
import sys
from contextlib import suppress

from owp_verify.cli import BLOCK_EXIT
lazy from owp_verify.cli.hook_call import answer_event, parse_plain_call
lazy from owp_verify.cli.program import run
lazy from owp_verify.cli.verb_table import app


def main() -> None:
    """Run `owp-bundle`."""
    if sys.argv[1:2] == ["hook"]:
        _run_hook()
    else:
        app.run("owp-bundle")


def _run_hook() -> None:
    """Run the hook, and turn every kind of failure into the exit code that blocks the call."""
    try:
        if options := parse_plain_call(sys.argv[2:]):
            run(lambda: answer_event(options), "owp-bundle")
        app.run("owp-bundle")
    except BaseException as error:
        if not isinstance(error, SystemExit):
            with suppress(OSError):
                os.write(2, f"owp-bundle hook failed: {error!a}\n".encode())
        elif not error.code:
            raise
        sys.exit(BLOCK_EXIT)
