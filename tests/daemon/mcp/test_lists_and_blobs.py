"""Paged lists, blobs that hold text, and servers that are named after a thread has loaded."""

import base64
import json
import sys
from pathlib import Path

import pytest
from mcp import types

from treadle.mcp_servers import client, results


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: ("a", ""), "": ("b", "more"), "more": ("c", None)}, "abc"),
        ({None: ("a", "more"), "more": ("b", ""), "": ("a", "more")}, "ab"),  # "" starts it over
        ({None: ("a", "more"), "more": ("b", "more")}, "ab"),
    ],
)
async def test_a_list_goes_on_past_an_empty_cursor_and_never_in_a_circle(pages, names):
    async def list_page(*, cursor):
        name, following = pages[cursor]
        tool = {"name": name, "inputSchema": {"type": "object"}}
        return types.ListToolsResult.model_validate({"tools": [tool], "nextCursor": following})

    assert "".join(each["name"] for each in await client._every("tools", list_page)) == names


@pytest.mark.parametrize(
    ("kind", "content", "seen"),
    [
        ("text/plain", "héllo".encode(), "héllo"),
        ("application/json", b"\xef\xbb\xbf{}", "{}"),
        (None, b"plain", "plain"),
        ("application/zip", b"PK\0\0", "[application/zip left out"),
    ],
)
def test_a_blob_that_holds_text_is_given_as_text(kind, content, seen):
    resource = {"uri": "a:b", "mimeType": kind, "blob": base64.b64encode(content).decode()}

    (part,) = results.for_model({"content": [{"type": "resource", "resource": resource}]})

    assert part.text.startswith(seen)


def test_a_reload_gives_a_loaded_thread_the_servers_that_are_now_named(launch, model, home):
    def has_server():
        connection.call("config/mcpServer/reload")
        if (home / "config.toml").read_text():
            connection.wait("mcpServer/startupStatus/updated", status="ready")
        connection.run_turn(thread)
        return "mcp__late" in json.dumps(model.last["tools"])

    connection = launch().connect()
    thread = connection.start_thread()
    script = Path(__file__).with_name("sample_server.py")
    table = f'[mcp_servers.late]\ncommand = "{sys.executable}"\nargs = ["{script}"]'

    (home / "config.toml").write_text(table)
    assert has_server()
    (home / "config.toml").write_text("")
    assert not has_server()
