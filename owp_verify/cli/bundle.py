"""owp-bundle"""

import os
import sys
from contextlib import suppress

BLOCK_EXIT = 2  # Claude Code lets the call run after any other code from a hook


def main() -> None:
    try:
        from owp_verify.cli.program import run
        from owp_verify.cli.verb_table import owp_bundle

        run(owp_bundle, "owp-bundle")
    except BaseException as error:
        if sys.argv[1:2] != ["hook"]:
            raise
        if not isinstance(error, SystemExit):
            with suppress(OSError):
                os.write(2, f"owp-bundle hook failed: {error!a}\n".encode())
        elif not error.code:
            raise
        sys.exit(BLOCK_EXIT)
