"""The proxy between the official SDK's client and server."""

import asyncio
import sys
from hashlib import sha256

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from owp_verify.producer.orders.draft import DocumentDraft, QuotaDraft
from tests.support.paths import SUPPORT
from tests.support.recorded_receipts import assert_verifies, calls, documents
from tests.support.recording import BIN, new_job

SERVER = str(SUPPORT / "sdk_server.py")


def talk(made, conversation, **options):
    proxy = StdioServerParameters(
        command=str(BIN / "owp-bundle"),
        args=["proxy", "--", sys.executable, SERVER],
        env=made.env,
        cwd=made.repo,
    )

    async def connect():
        async with asyncio.timeout(60), Client(proxy, **options) as client:
            await conversation(client)

    asyncio.run(connect())


def digest(content):
    return sha256(content).hexdigest()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_calls_and_resources(tmp_path, mode):
    pinned = DocumentDraft("policy://*", sha256=digest(b"the current policy"))
    made = new_job(tmp_path, level="signed", documents=[pinned])

    async def conversation(client):
        call = client.call_tool
        assert "write_file" in [tool.name for tool in (await client.list_tools()).tools]
        assert not (await call("write_file", {"path": "src/new.py", "content": "1"})).is_error
        denied = await call("write_file", {"path": "src/../setup.py", "content": "1"})
        assert denied.is_error and "write roots" in denied.content[0].text
        assert (await call("touch", {"paths": '["src/../setup.py"]'})).is_error
        assert (await call("read_file", {"path": "absent"})).is_error
        assert (await call("read_file", {"path": "src/new.py"})).content[0].text == "1"
        environment = (await call("environment")).content[0].text
        assert "PATH" in environment and str(made.keys) not in environment
        answer = await client.read_resource("policy://current")
        assert answer.contents[0].text == "the current policy"
        with pytest.raises(MCPError, match="is pinned to"):
            await client.read_resource("policy://old")
        await client.read_resource("image://logo")

    talk(made, conversation, mode=mode)
    assert not (made.repo / "setup.py").exists()
    assert calls(made) == [
        ("write_file", "succeeded"),
        ("write_file", "CAPABILITY_DENIED"),
        ("touch", "CAPABILITY_DENIED"),
        ("read_file", "failed"),
        ("read_file", "succeeded"),
        ("environment", "succeeded"),
    ]
    assert documents(made) == [
        ("src/new.py", digest(b"1"), None),
        ("policy://current", digest(b"the current policy"), None),
        ("policy://old", digest(b"the old policy"), "PREDICATE_DENIED"),
        ("image://logo", digest(b"\x89PNG\xff"), None),
    ]
    assert_verifies(made)


def test_concurrent_calls_rounds_cancellation_and_a_server_that_dies(tmp_path):
    made = new_job(tmp_path, quotas=[QuotaDraft("rounds", 1, ["rounds"])])

    async def conversation(client):
        meetings = [client.call_tool("meet", {"name": name, "guests": 3}) for name in "abc"]
        assert [done.content[0].text for done in await asyncio.gather(*meetings)] == list("abc")
        assert (await client.call_tool("rounds")).content[0].text == "finished"
        assert (await client.call_tool("rounds")).is_error
        with pytest.raises(MCPError):
            await client.call_tool("meet", {"name": "d", "guests": 9}, read_timeout_seconds=0.3)
        await client.list_tools()
        with pytest.raises(MCPError, match="the server ended"):
            await client.call_tool("die")

    talk(made, conversation)
    assert calls(made) == [
        *[("meet", "succeeded")] * 3,
        ("rounds", "succeeded"),
        ("rounds", "QUOTA_EXHAUSTED"),
        ("meet", "failed"),
        ("die", "failed"),
    ]
    assert_verifies(made)
