"""The options that a verdict depends on, shared by owp-verify and the verbs that verify."""

from typing import Annotated

from typer import Option

from owp_verify.cli.file_options import parse_limits
lazy from owp_verify.options import Options

_REQUIREMENTS = "Requirements"  # a panel of the help

TrustedKeys = Annotated[
    list[str] | None,
    Option(
        "--key",
        metavar="[ROLE=]KEY",
        description="A public key that you trust: a PEM or OpenSSH file, base64url, or a key id. "
        "The role defaults to maintainer. Repeatable.",
    ),
]
TrustFile = Annotated[
    str | None, Option("--trust", metavar="FILE", description="A trust file: your keys, as TOML.")
]
PresentTime = Annotated[
    str | None,
    Option(
        "--at",
        metavar="TIME",
        description="The present, for keys with an end date: a time or `now`.",
    ),
]
RequiredClaims = Annotated[
    list[str] | None,
    Option(
        "--require",
        metavar="CLAIM,...",
        description="Any of intact, authorized, tested, accepted. Default: all.",
        rich_help_panel=_REQUIREMENTS,
    ),
]
WorkOrderDigest = Annotated[
    str | None,
    Option(
        "--work-order",
        metavar="DIGEST",
        description="It must be this work order.",
        rich_help_panel=_REQUIREMENTS,
    ),
]
BundleId = Annotated[
    str | None,
    Option(
        "--id", metavar="ID", description="It must be this bundle.", rich_help_panel=_REQUIREMENTS
    ),
]
Commit = Annotated[
    str | None,
    Option(
        "--commit",
        metavar="SHA",
        description="It must deliver this commit. Give the whole id.",
        rich_help_panel=_REQUIREMENTS,
    ),
]
CandidateFolder = Annotated[
    str | None,
    Option(
        "--candidate",
        metavar="FOLDER",
        description="It must deliver these files.",
        rich_help_panel=_REQUIREMENTS,
    ),
]
Replay = Annotated[
    bool,
    Option("--replay", description="Also rebuild the candidate.", rich_help_panel=_REQUIREMENTS),
]
Against = Annotated[
    list[str] | None,
    Option(
        "--against",
        metavar="OTHER",
        description="Another party's bundle, whose forks and withdrawals count. Repeatable.",
        rich_help_panel=_REQUIREMENTS,
    ),
]
AlsoWrite = Annotated[
    list[str] | None,
    Option(
        "--also",
        metavar="FORMAT=FILE",
        description="Write this report as well. Repeatable.",
        rich_help_panel="Reports",
    ),
]


def options_of(
    *,
    key: list[str] | None,
    trust: str | None,
    at: str | None,
    require: list[str] | None,
    work_order: str | None,
    limit: list[str] | None,
    replay: bool,
    bundle_id: str | None = None,
    commit: str | None = None,
    candidate: str | None = None,
    against: list[str] | None = None,
) -> Options:
    """Turn the values of the command line into the options of `verify()`."""
    return Options(
        keys=key or [],
        trust=trust,
        at=at,
        require=require,
        work_order=work_order,
        limits=parse_limits(limit),
        replay=replay,
        bundle_id=bundle_id,
        commit=commit,
        candidate=candidate,
        against=against,
        processes=True,  # a command owns its process, so it may fork
    )
