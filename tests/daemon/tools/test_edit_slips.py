"""Slips that models often make do no silent harm, and cost at most one more call."""

import json

import pytest

from harness.model import call
from treadle.tools.edits.errors import EditError
from treadle.tools.edits.replacing import replace

CART = "class Cart:\n    def total(self):\n        net = 1\n        return net\n"


def uses(thread, name, raw=None, **arguments):
    reply = call(name, call_id := f"call-{len(thread.model.requests)}", **arguments)
    reply[-1]["item"]["arguments"] = raw or json.dumps(arguments)
    return thread.does(reply).output(call_id)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("net = 1", "net = 1\ntax = 2"),
        ("    net = 1", "    net = 1\n    tax = 2"),
        ("def total(self):", "def total(self):\n    pass"),
    ],
)
def test_lines_added_to_text_quoted_without_its_indentation_are_not_guessed_at(old, new):
    with pytest.raises(EditError, match=r"(?s)indentation.*        net = 1"):
        replace(CART, old, new, "f", everywhere=False)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (CART, "net = 1", "net = 1\n        tax = 2"),
        (CART, "        return net", "        return net\nCART = Cart()"),
        (CART, "return net", "return net\n\n\nCART = Cart()"),
        (CART, "net = 1\n        return net", "return 1\n    size = 0"),
        ("if a:\n    b\n", "b", "b\nelse:\n    c"),
        ("f() {\n  a\n", "a", "a\n}"),
    ],
)
def test_lines_that_plainly_have_their_own_indentation_are_added_as_they_are(text, old, new):
    assert replace(text, old, new, "f", everywhere=False) == text.replace(old, new)


def test_a_removed_line_takes_its_indentation_with_it():
    after = replace(CART, "net = 1\n", "", "f", everywhere=False)
    assert after == "class Cart:\n    def total(self):\n        return net\n"


def test_a_letter_that_could_not_be_shown_is_not_overwritten_by_its_stand_in(agent, workspace):
    (menu := workspace / "menu").write_bytes(content := "café 1\n".encode("latin-1"))
    thread = agent()
    shown = uses(thread, "read_file", path="menu")
    wanted = shown.replace("1", "2")
    assert "not UTF-8" in uses(thread, "edit_file", path="menu", old=shown, new=wanted)
    assert "not UTF-8" in uses(thread, "write_file", path="menu", content=wanted)
    assert menu.read_bytes() == content


def test_a_read_only_folder_is_denied_to_an_edit_as_to_a_command(agent, workspace):
    (folder := workspace / "vendor").mkdir()
    (folder / "old").touch()
    folder.chmod(0o555)
    thread = agent("workspace-write")
    assert "Exit code: 1" in thread.runs("touch vendor/new")
    assert "read-only" in uses(thread, "write_file", path="vendor/deep/new", content="x")
    assert "read-only" in thread.patches("*** Delete File: vendor/old")
    folder.chmod(0o755)
    assert [each.name for each in folder.iterdir()] == ["old"]


def test_an_argument_that_would_change_what_a_call_does_is_not_dropped(agent, workspace):
    (log := workspace / "log").write_text("one\n")
    thread = agent()
    assert "no `append`" in uses(thread, "write_file", path="log", content="two\n", append=True)
    assert "no `args`" in uses(thread, "exec_command", cmd="touch sown", args=["-c"])
    assert [each.name for each in workspace.iterdir()] == ["log"] and log.read_text() == "one\n"


def test_more_arguments_with_one_plain_meaning_are_taken(agent, workspace):
    thread = agent()
    uses(thread, "write_file", raw='{"path": "port", "content": "port\t8000\n"}')
    uses(thread, "edit_file", path="port", old_string=8000, new_string=9090)
    assert "port\t9090" in uses(thread, "exec_command", cmd=["cat", "port"])


def test_a_wrong_path_is_answered_with_what_the_folder_holds(agent, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/net.py").touch()
    thread = agent()
    assert "net.py" in uses(thread, "read_file", path="src")
    assert "net.py" in uses(thread, "read_file", path="src/network.py")
    assert "src/" in uses(thread, "edit_file", path="lib/net.py", old="a", new="b")
    assert "working directory holds: src/" in uses(thread, "read_file", path="/usr/net.py")


def test_such_an_answer_names_nothing_that_is_hidden(agent, shared):
    said = uses(agent(), "read_file", path=str(shared.folder / "home"))
    assert "Cannot read" in said and "config.toml" not in said
