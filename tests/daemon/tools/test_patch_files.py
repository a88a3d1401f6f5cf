"""Patches on a real disk, with the moment between judging and writing held open."""

import os
import stat

import pytest

from treadle.sandbox.boundary import Boundary
from treadle.tools.edits import plans, writing
from treadle.tools.edits.errors import EditError
from treadle.tools.edits.patch_format import parse


@pytest.fixture
def plan(workspace):
    def plan(body):
        boundary = Boundary(rules={str(workspace): "write"}, network=False)
        patches = parse(f"*** Begin Patch\n{body}\n*** End Patch")
        return plans.plan(patches, str(workspace), boundary)

    return plan


def tree(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def test_a_moved_and_edited_file_keeps_its_mode_and_its_odd_bytes(plan, workspace):
    (workspace / "run").write_bytes(b"caf\xe9\r\nold")
    (workspace / "run").chmod(0o750)
    writing.commit(plan("*** Update File: run\n*** Move to: bin/run\n-old\n+new"))
    assert tree(workspace) == {"bin": None, "bin/run": b"caf\xe9\r\nnew"}
    assert stat.S_IMODE((workspace / "bin/run").stat().st_mode) == 0o750


def test_later_parts_of_a_patch_see_the_earlier_ones(plan, workspace):
    writing.commit(plan("*** Add File: a\n+1\n*** Update File: a\n-1\n+2"))
    assert tree(workspace) == {"a": b"2\n"}


def test_a_file_that_changed_since_the_patch_was_judged_stops_all_of_it(plan, workspace):
    (workspace / "b").write_text("old\n")
    planned = plan("*** Add File: new/a\n+x\n*** Update File: b\n-old\n+new")
    (workspace / "b").write_text("the user's edit\n")
    with pytest.raises(EditError, match="changed meanwhile"):
        writing.commit(planned)
    assert tree(workspace) == {"b": b"the user's edit\n"}


def test_a_failure_half_way_through_puts_back_what_was_done(plan, workspace):
    (workspace / "a").write_text("old\n")
    (workspace / "gone").write_text("kept\n")
    before = tree(workspace)
    # `x` cannot become a file, since the last part has made it a folder by then.
    body = "*** Update File: a\n-old\n+new\n*** Delete File: gone\n"
    with pytest.raises(EditError, match="Cannot write"):
        writing.commit(plan(body + "*** Add File: x\n+1\n*** Add File: x/y\n+2"))
    assert tree(workspace) == before


@pytest.mark.parametrize("swapped", ["folder", "folder/file"])
def test_a_link_swapped_in_after_the_judgement_leads_nowhere(plan, workspace, scratch, swapped):
    for root in (workspace, scratch / "outside"):
        (root / "folder").mkdir(parents=True)
        (root / "folder/file").write_text("old\n")
    planned = plan("*** Update File: folder/file\n-old\n+new")
    (workspace / swapped).rename(workspace / "aside")
    (workspace / swapped).symlink_to(scratch / "outside" / swapped)
    with pytest.raises(EditError):
        writing.commit(planned)
    assert tree(scratch / "outside") == {"folder": None, "folder/file": b"old\n"}


def test_an_edit_does_not_reach_a_file_outside_through_a_hard_link(plan, workspace, scratch):
    (scratch / "outside").write_text("old\n")
    (workspace / "a").hardlink_to(scratch / "outside")
    writing.commit(plan("*** Update File: a\n-old\n+new"))
    assert (scratch / "outside").read_text() == "old\n"


def test_an_edit_through_a_link_changes_its_target_and_keeps_the_link(plan, workspace):
    (workspace / "real").write_text("old\n")
    (workspace / "link").symlink_to("real")
    writing.commit(plan("*** Update File: link\n-old\n+new"))
    assert (workspace / "link").is_symlink() and (workspace / "real").read_text() == "new\n"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("*** Delete File: link", "symbolic link"),
        ("*** Delete File: missing", "no such file"),
        ("*** Update File: pipe\n+x", "not a regular file"),
        ("*** Update File: huge\n+x", "larger than 16 MiB"),
        ("*** Update File: a\n*** Move to: b", "b exists already"),
        ("*** Add File: a/b\n+x", "Not a directory"),
        ("*** Add File: a\0b\n+x", "NUL"),
    ],
)
def test_what_cannot_be_patched_is_named(plan, workspace, body, complaint):
    for name in ("a", "b", "huge"):
        (workspace / name).touch()
    os.truncate(workspace / "huge", 2**30)
    os.mkfifo(workspace / "pipe")
    (workspace / "link").symlink_to("a")
    with pytest.raises(EditError, match=complaint):
        plan(body)


@pytest.mark.parametrize(
    ("content", "added"), [("café\n".encode("latin-1"), "thé"), ("tea\n".encode("utf-16"), "tea")]
)
def test_no_file_is_left_in_two_encodings(plan, workspace, content, added):
    (workspace / "menu").write_bytes(content)
    with pytest.raises(EditError, match="UTF-8"):
        plan(f"*** Update File: menu\n+{added}")
