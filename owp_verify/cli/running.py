"""What both commands share: how mistakes end, and how text reaches the terminal."""

import os
import sys

import typer
from msgspec import structs

from bundle_format.errors import FormatError, UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
from owp_verify.reports.plain import inert

USAGE_EXIT = 2


def new_app(help_text: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run(app: typer.Typer, program: str) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name=program)
    except (UsageError, FormatError) as error:
        say(f"{program}: {error}")
        sys.exit(USAGE_EXIT)
    except OSError as error:
        say(f"{program}: {error.filename or 'error'}: {error.strerror}")
        sys.exit(USAGE_EXIT)


def say(line: str) -> None:
    """One line for the person at the keyboard, on standard error."""
    print(inert(line), file=sys.stderr)


def wants_colour() -> bool:
    return (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def only(values: list[str] | None, option: str) -> str | None:
    """An option that is given twice never means either of the two."""
    if len(set(values or ())) > 1:
        raise UsageError(f"{option} was given more than once, with different values")
    return values[0] if values else None


def parse_limits(settings: list[str] | None) -> Limits:
    changes = {}
    for setting in settings or ():
        name, _, value = setting.partition("=")
        name = name.strip().lower().replace("-", "_")
        if name not in Limits.__struct_fields__ or not value.strip().isdecimal():
            names = ", ".join(Limits.__struct_fields__)
            raise UsageError(f"--limit takes NAME=NUMBER, where NAME is one of {names}")
        changes[name] = int(value)
    return structs.replace(DEFAULT_LIMITS, **changes)
