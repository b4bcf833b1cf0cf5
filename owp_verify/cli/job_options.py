"""The options, input and output shared by the verbs that work on a job."""

import json
import sys
from typing import Annotated

from typer import Argument, Option

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from owp_verify.cli.program import print_message
from owp_verify.producer.job import Answer

DENIED_EXIT = 4  # also for a check that fails, and a worker that exceeded its grant

_JOB = Option("--job", metavar="JOB", envvar="OWP_JOB", description="The job folder.")
JobFolder = Annotated[str, _JOB]
OptionalJobFolder = Annotated[str | None, _JOB]
KeyFolder = Annotated[
    str, Option("--keys", metavar="KEYS", envvar="OWP_KEYS", description="The folder of keys.")
]
ActingGrant = Annotated[
    str | None,
    Option(
        "--grant",
        metavar="GRANT",
        description="The grant that acts. Default: the only developer's.",
    ),
]
ReceiptNumber = Annotated[
    int, Argument(metavar="RECEIPT", min=1, max=2**53, description="As `ask` printed it.")
]
CallArguments = Annotated[
    str | None,
    Option(
        "--arguments", metavar="JSON", description="The call's arguments; - reads standard input."
    ),
]
Yes = Annotated[bool, Option("--yes", description="Sign without asking.")]


def print_answer(answer: Answer) -> None:
    """Print the receipt's number. For a denial, also print the reason and exit with 4."""
    print(answer.sequence)
    if answer.denial:
        print_message(f"Denied, {answer.denial}: {answer.reason}")
        sys.exit(DENIED_EXIT)


def content_of(file: str) -> bytes:
    """Read a whole file, up to the size limit of a part. `-` is standard input."""
    with sys.stdin.buffer if file == "-" else open(file, "rb") as source:
        content = source.read(DEFAULT_LIMITS.part_bytes + 1)
    DEFAULT_LIMITS.enforce("part_bytes", len(content), file)
    return content


def call_arguments(given: str | None) -> object:
    """Parse the JSON of --arguments."""
    try:
        return None if given is None else json.loads(content_of("-") if given == "-" else given)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--arguments is not JSON: {error}") from None


def amounts(settings: list[str] | None) -> dict[str, int]:
    """Parse the --quota options into an amount for each name."""
    pairs = [setting.partition("=")[::2] for setting in settings or ()]
    if not all(name.strip() and value.strip().isdecimal() for name, value in pairs):
        raise UsageError("--quota takes NAME=NUMBER")
    return {name.strip(): int(value) for name, value in pairs}


def confirm(question: str, yes: bool) -> None:
    """Ask before signing what was just shown. Raise UsageError unless the answer is yes."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError("nothing was signed; read the above, then run this again with --yes")
    if input(f"{question} [y/N] ").strip().lower() not in ("y", "yes"):
        raise UsageError("nothing was signed")
