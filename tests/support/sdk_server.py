"""A server built on the official MCP SDK, for the proxy to stand in front of."""

import os
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import InputRequiredResult

server = MCPServer("files")
meeting = set()


@server.tool()
def write_file(path: str, content: str) -> str:
    Path(path).write_text(content)
    return "written"


@server.tool()
def touch(paths: list[str]) -> str:
    for path in paths:
        Path(path).touch()
    return "touched"


@server.tool()
def read_file(path: str) -> str:
    return Path(path).read_text()


@server.tool()
async def meet(name: str, guests: int) -> str:
    """Answers only once that many calls are in flight together."""
    meeting.add(name)
    while len(meeting) < guests:
        await anyio.sleep(0.01)
    return name


@server.tool()
def rounds(ctx: Context) -> str | InputRequiredResult:
    done = len(ctx.request_state or "")
    return "finished" if done == 2 else InputRequiredResult(request_state="x" * (done + 1))


@server.tool()
def environment() -> str:
    return repr(dict(os.environ))


@server.tool()
def die() -> str:
    os._exit(7)


@server.resource("policy://{name}")
def policy(name: str) -> str:
    return f"the {name} policy"


@server.resource("image://logo")
def logo() -> bytes:
    return b"\x89PNG\xff"


server.run()
