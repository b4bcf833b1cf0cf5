"""The options shared by the verbs that judge tool calls: hook, proxy and import."""

from typing import Annotated

from typer import Option

PathRules = Annotated[
    list[str] | None,
    Option(
        "--path",
        metavar="TOOL:ARGUMENT=read|write|none",
        description="What an MCP tool does with an argument. TOOL may end in *. Repeatable.",
    ),
]
