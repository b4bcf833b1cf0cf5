"""The options of the verbs that read or write bundles and other files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated
lazy from tempfile import TemporaryFile

from msgspec import structs
from typer import Option

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS, Limits
lazy from owp_verify.producer.job.files import refuse_taken

BundleOutput = Annotated[
    str, Option("--output", "-o", metavar="FILE", description="The file to write.")
]
Force = Annotated[bool, Option("--force", description="Replace the file if it exists.")]
AllowedSecrets = Annotated[
    list[str] | None,
    Option(
        "--allow-secret",
        metavar="PART[:LINE]",
        description="Let a false alarm of the secret scan through.",
    ),
]
LimitSettings = Annotated[
    list[str] | None,
    Option("--limit", metavar="NAME=NUMBER", description="Change a limit on input."),
]


def check_output(output: str, force: bool) -> None:
    """Raise UsageError if `output` cannot be written.

    Call this before signing or recording anything, so that a mistyped path changes nothing.
    """
    path = Path(output)
    try:
        with suppress(FileNotFoundError):
            os.lstat(path)  # finds a name that is too long
        refuse_taken(path, overwrite=force)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None


def parse_limits(settings: list[str] | None) -> Limits:
    """Return the default limits, changed as the --limit options say."""
    changes = {}
    for setting in settings or ():
        name, _, value = setting.partition("=")
        name = name.strip().lower().replace("-", "_")
        if name not in Limits.__struct_fields__ or not value.strip().isdecimal():
            names = ", ".join(Limits.__struct_fields__)
            raise UsageError(f"--limit takes NAME=NUMBER, where NAME is one of {names}")
        changes[name] = int(value)
    return structs.replace(DEFAULT_LIMITS, **changes)
