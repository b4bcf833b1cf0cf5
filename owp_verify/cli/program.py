"""How a run of either command starts and ends. The hook uses this, so it has no typer."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from bundle_format.errors import FormatError, UsageError
from owp_verify.reports.escaping import escape
lazy from owp_verify.credentials.markers import mask_text

CLOSED_PIPE_EXIT = 1
USAGE_EXIT = 2
INTERRUPTED_EXIT = 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # at Python's default, a large index is walked too often


def run(command: Callable[[], object], program: str) -> NoReturn:
    """Run a command and exit. Expected errors become one line and an exit code."""
    gc.freeze()  # the collector has nothing to find among the modules, now or at the exit
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _exit_code(command, program)
    except KeyboardInterrupt:
        code = INTERRUPTED_EXIT
    except BrokenPipeError:
        code = CLOSED_PIPE_EXIT
    except OSError as error:
        code = USAGE_EXIT
        with suppress(OSError):
            print_message(f"{program}: {error.filename or 'error'}: {error.strerror}")
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError, KeyboardInterrupt:
            # Python would try again at the exit, complain and change the code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()
    sys.exit(code)


def _exit_code(command: Callable[[], object], program: str) -> int | str | None:
    code: int | str | None = 0
    try:
        command()
    except SystemExit as ending:
        code = ending.code
    except (UsageError, FormatError) as error:
        for line in getattr(error, "lines", None) or [str(error)]:  # a TOML file's mistakes
            print_message(f"{program}: {mask_text(line)}")
        return USAGE_EXIT
    sys.stdout.flush()  # a verdict's exit code is given only if its report could be written
    return code


def print_message(line: str) -> None:
    """Print one line for the user on standard error, with control characters escaped."""
    print(escape(line), file=sys.stderr)


def wants_colour() -> bool:
    """Return whether standard output is a terminal on which the user wants colour."""
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
