"""What both commands share: how options are declared, how a run ends, and how text is shown."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NoReturn

import click
from msgspec import structs
lazy from click.shell_completion import shell_complete

from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.credentials.masking import masked
from owp_verify.reports.escaping import escape

CLOSED_PIPE_EXIT = 1
USAGE_EXIT = 2
INTERRUPTED_EXIT = 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # at Python's 700, a large index is walked too often

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Repeated = list[str] | None

# A shell completes it as a path. It is not checked here, since it may be a URL, a key or `-`.
PATH = click.Path(readable=False)


def _listed(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Repeated:
    return list(given) or None


option = partial(click.option, show_default=True, show_envvar=True)
flag = partial(click.option, is_flag=True)
repeated = partial(click.option, multiple=True, callback=_listed)
arguments = partial(click.argument, nargs=-1, callback=_listed)
output_option = partial(option, "--output", "-o", metavar="FILE", type=PATH)

limit_option = repeated("--limit", metavar="NAME=NUMBER", help="Change a limit on input.")


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator, shown in this order."""
    return lambda function: reduce(lambda inner, add: add(inner), reversed(options), function)


class OrderedGroup(click.Group):
    """Lists its verbs in the order in which they were added."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _show_completion(context: click.Context, parameter: click.Parameter, shell: str | None) -> None:
    if shell and not context.resilient_parsing:
        program = context.command_path
        variable = f"_{program}_COMPLETE".upper().replace("-", "_")
        context.exit(shell_complete(context.command, {}, program, variable, f"{shell}_source"))


completion_option = click.option(
    "--show-completion",
    metavar="[SHELL]",
    type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False),
    is_flag=False,
    flag_value=os.path.basename(os.environ.get("SHELL") or "bash"),
    is_eager=True,
    expose_value=False,
    callback=_show_completion,
    help="Print the completion script for bash, zsh or fish. Default: $SHELL.",
)


def run(command: click.Command, program: str) -> NoReturn:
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


def _exit_code(command: click.Command, program: str) -> int | str | None:
    code: int | str | None
    try:
        code = command.main(
            prog_name=program, standalone_mode=False, help_option_names=["-h", "--help"]
        )
    except SystemExit as ending:
        code = ending.code
    except click.Abort as abort:
        if isinstance(abort.__cause__, KeyboardInterrupt):
            return INTERRUPTED_EXIT
        print_message("Aborted: the input ended.")
        return 1
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (UsageError, FormatError) as error:
        print_message(f"{program}: {masked(str(error))}")
        return USAGE_EXIT
    sys.stdout.flush()  # a verdict's code stands only once its report is out
    return code


def print_message(line: str) -> None:
    """One line for the person at the keyboard, on standard error."""
    print(escape(line), file=sys.stderr)


def wants_colour() -> bool:
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def only(values: Repeated, option: str) -> str | None:
    """An option that is given twice never means either of the two."""
    if len(set(values or ())) > 1:
        raise UsageError(f"{option} was given more than once, with different values")
    return values[0] if values else None


def parse_limits(settings: Repeated) -> Limits:
    changes = {}
    for setting in settings or ():
        name, _, value = setting.partition("=")
        name = name.strip().lower().replace("-", "_")
        if name not in Limits.__struct_fields__ or not value.strip().isdecimal():
            names = ", ".join(Limits.__struct_fields__)
            raise UsageError(f"--limit takes NAME=NUMBER, where NAME is one of {names}")
        changes[name] = int(value)
    return structs.replace(DEFAULT_LIMITS, **changes)
