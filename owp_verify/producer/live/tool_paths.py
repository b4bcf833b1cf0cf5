"""The old place of `clients.tool_paths`. Delete it when nothing imports it."""

from owp_verify.producer.clients.tool_paths import (
    PathRule,
    ToolPaths,
    file_uri_path,
    mcp_tool_paths,
    parse_path_rule,
    tool_paths,
)

__all__ = [
    "PathRule",
    "ToolPaths",
    "file_uri_path",
    "mcp_tool_paths",
    "parse_path_rule",
    "tool_paths",
]
