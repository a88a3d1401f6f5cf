"""The patch parser and applier, on text alone."""

import contextlib
import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.tools.edits.errors import EditError
from treadle.tools.edits.patch_format import parse

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

TRICKY = ["", " ", "a", " a", "a ", "b", "@@", "+a", "-a", "*** End Patch", "*** Add File: x", "\f"]
any_line = st.text(st.characters(exclude_characters="\r\n\ufeff"), max_size=6)
lines = st.lists(st.sampled_from(TRICKY) | any_line, max_size=12)


def patched(text, body):
    (file,) = parse(f"*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch")
    return file.rewrite(text)


def hunks_between(old, new, context):
    diff = list(difflib.unified_diff(old, new, n=context, lineterm=""))
    return "\n".join(diff[2:])


@seeded
@given(lines, lines, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_a_patch_made_from_two_texts_turns_the_first_into_the_second(old, new, end, mark):
    old, new = ["first", *old], ["second", *new]
    before, after = (mark + "".join(line + end for line in text) for text in (old, new))
    assert patched(before, hunks_between(old, new, context=20)) == after


@seeded
@given(st.lists(st.sampled_from("==========-+"), max_size=40), st.booleans(), st.integers(1, 3))
def test_so_does_one_with_little_context_where_no_line_repeats(edits, terminated, context):
    edits = ["=", "-", *edits]
    old = [f"line {n}" for n, edit in enumerate(edits) if edit != "+"]
    new = [f"line {n}" for n, edit in enumerate(edits) if edit != "-"]
    before, after = ("\n".join(text) + "\n" * terminated for text in (old, new))
    assert patched(before, hunks_between(old, new, context)) == after


MARKERS = ["*** Update File: f", "*** Delete File: f", "*** Move to: g", "*** End of File", "@@ a"]


@seeded
@given(st.lists(st.sampled_from(TRICKY + MARKERS) | st.text(max_size=5)), lines)
def test_junk_gives_text_or_a_patch_error_and_nothing_else(junk, text):
    patch = "\n".join(["*** Begin Patch", MARKERS[0], *junk, "*** End Patch"])
    with contextlib.suppress(EditError):
        assert all(isinstance(file.rewrite("\n".join(text)), str) for file in parse(patch))


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        ("a\r\nb\nc\r\n", " a\n b\n-c\n+d", "a\r\nb\nd\r\n"),
        ("a\nb", " b\n+c", "a\nb\nc"),
        ("a\n", "@@\r\n-a\r\n+b\r", "b\n"),
        (
            "def f():\n  x\ndef g():\n  x\n",
            "@@ def g():\n-  x\n+  y",
            "def f():\n  x\ndef g():\n  y\n",
        ),
        ("def f():\n  x\n", "@@ def f():\n def f():\n-  x\n+  y", "def f():\n  y\n"),
        ("x\ny\nx\n", "-x\n+z\n*** End of File", "x\ny\nz\n"),
        ("\tkeep  \nold\n", " keep\n-old\n+new", "\tkeep  \nnew\n"),
        (" x\nx\n", "-x\n+y", " x\ny\n"),
        ("a\n\nb\n", " a\n\n-b\n+c\n\n", "a\n\nc\n"),
        ("a\n", "@@\n+b", "a\nb\n"),
        ("a\nc\n", "@@ a\n+b", "a\nb\nc\n"),
    ],
)
def test_hunks_as_models_write_them_land_in_the_right_place(before, body, after):
    assert patched(before, body) == after


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (" a\n-x\n+y", "Hunk 1 of f does not match. At line 2 it expects 'x', but finds 'b'"),
        (
            "-a\n@@\n-nowhere",
            "Hunk 2 of f does not match. These lines are not in the file:\nnowhere",
        ),
        ("-c\n@@\n-a", "Hunks go in the file's order: these lines are at line 1"),
        (" c\n-d", "At line 4 it expects 'd', but finds the file's end"),
        ("@@ class Z\n-a", "no line reads 'class Z'"),
        ("a", "Line 3 of the patch, 'a': each line of a hunk starts with"),
        ("@@", "The update of f has no changes"),
    ],
)
def test_a_hunk_that_does_not_fit_says_where(body, complaint):
    with pytest.raises(EditError) as caught:
        patched("a\nb\nc\n", body)
    assert complaint in str(caught.value)


def test_a_patch_that_was_cut_off_is_not_applied_in_part():
    with pytest.raises(EditError, match="ends with"):
        parse("*** Begin Patch\n*** Add File: a\n+x\n")
