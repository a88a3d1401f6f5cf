"""Text that a model quotes imperfectly is found where that is safe, and is never guessed at."""

import itertools
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.tools.edits import diffs
from treadle.tools.edits.errors import EditError
from treadle.tools.edits.patch_format import parse
from treadle.tools.edits.replacing import replace

CART = "class Cart:\n    def total(self):\n        net = 1\n        return net\n"
JOBS = "tidy() {\n\trm -f lock\n\tsync\n}\nretry() {\n\tif busy; then\n\t\trm -f lock\n\t\tsync\n"
TWINS = "class A:\n    def f():\n        x\nclass B:\n    def f():\n        x\n"


def patched(text, body):
    (file,) = parse(f"*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch")
    return file.rewrite(text)


@pytest.mark.parametrize(
    ("on_disk", "typed"),
    [
        (unicodedata.normalize("NFD", "Crème brûlée"), "Crème brûlée"),
        ("The cook\u2019s 2\u20133\u00a0eggs", "The cook's 2-3 eggs"),
        ("\ufeffusing Gas;", "using Gas;"),
        ("\ufeffusing Gas;", "\ufeffusing Gas;"),
        ("caf\udce9", "caf\ufffd"),
    ],
)
def test_a_line_that_looks_the_same_matches_and_is_kept_as_it_was(on_disk, typed):
    before, after = f"{on_disk}\nprice: 4\n", f"{on_disk}\nprice: 5\n"
    assert patched(before, f" {typed}\n-price: 4\n+price: 5") == after
    old, new = f"{typed}\nprice: 4", f"{typed}\nprice: 5"
    assert replace(before, old, new, "f", everywhere=False) == after


@pytest.mark.parametrize(
    ("text", "body", "places"),
    [
        (JOBS, "-        rm -f lock\n         sync", "lines 2, 7"),
        ("a \nb\na\t\n", "-a", "lines 1, 3"),
        (TWINS, "@@ def f():\n-        x", "lines 3, 6"),
        (TWINS, "@@ def f():\n+        y", "lines 3, 6"),
    ],
)
def test_a_loose_match_that_fits_several_places_is_refused_and_names_them(text, body, places):
    with pytest.raises(EditError, match=places):
        patched(text, body)


def test_an_exact_match_is_the_first_below_the_anchors_and_the_hunk_before():
    assert patched("x\nx\nx\n", "-x\n+1\n@@\n-x\n+2") == "1\n2\nx\n"
    assert patched(TWINS, "@@ class A:\n@@ def f():\n-        x\n+        y").count("y\nclass") == 1


@pytest.mark.parametrize(
    ("text", "body", "after"),
    [
        (CART, " net = 1\n+net += 2\n return net", CART.replace("1\n", "1\n        net += 2\n")),
        ("    a\n", "-a\n+if b:\n+    c\n+\n+d", "    if b:\n        c\n\n    d\n"),
        ("\ta\n", "-    a\n+    if b:\n+        c", "\tif b:\n\t\tc\n"),
        ("a\n", "-  a\n+  if b:\n+      c", "if b:\n    c\n"),
        ("    a\nb\n", " a\n-b\n+if b:\n+    c", "    a\nif b:\n    c\n"),
    ],
)
def test_added_lines_are_indented_as_the_matched_ones_really_are(text, body, after):
    assert patched(text, body) == after


@pytest.mark.parametrize(
    "body", [" net = 1\n+        net += 2", " def total(self):\n+net = 0\n net = 1"]
)
def test_where_their_indentation_is_unclear_the_real_lines_are_shown(body):
    with pytest.raises(EditError, match=r"(?s)own indentation.*\n        net = 1"):
        patched(CART, body)


def test_however_its_lines_are_indented_a_hunk_is_applied_whole_or_refused():
    for indents in itertools.product(("", "  ", "\t"), repeat=6):
        text = "{}a\n{}b\n".format(*indents[:2])
        body = " {}a\n-{}b\n+{}c\n+{}d".format(*indents[2:])
        try:
            assert patched(text, body).split() == ["a", "c", "d"]
        except EditError as error:
            assert "own indentation" in str(error)


def test_a_hunk_of_which_no_line_is_right_is_shown_the_nearest():
    text = "".join(f"filler {n}\n" for n in range(99)) + "limit = compute(a, b)\n"
    with pytest.raises(EditError, match=r"(?s)At line 100 .*\nlimit = compute\(a, b\)"):
        patched(text, "-limit = compute(a,b)\n+limit = 0")


@pytest.mark.parametrize(
    ("text", "old", "new", "after"),
    [
        ("f(a, b)\n", "a, b", r"\1", "f(\\1)\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("say \u201chi\u201d now\n", '"hi"', '"ho"', 'say "ho" now\n'),
        ("\ta\n\tb\n", "  a\n  b", "  a\n  c", "\ta\n\tc\n"),
    ],
)
def test_a_piece_of_text_is_replaced(text, old, new, after):
    assert replace(text, old, new, "f", everywhere=False) == after


def test_text_that_occurs_twice_is_replaced_only_if_both_are_meant():
    with pytest.raises(EditError, match="2 times, at lines 1, 3"):
        replace("x\ny\nx\n", "x", "z", "f", everywhere=False)
    assert replace("x\ny\nx\n", "x", "z", "f", everywhere=True) == "z\ny\nz\n"


few_kinds = st.lists(st.sampled_from("aab\n"), max_size=300)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(few_kinds, few_kinds)
def test_the_changes_between_two_texts_turn_the_first_into_the_second(old, new):
    result = list(old)
    for change in reversed(list(diffs.changes(old, new))):
        result[change.old.start : change.old.stop] = new[change.new.start : change.new.stop]
    assert result == new


def test_changes_far_apart_among_many_lines_alike_make_a_short_diff():
    old = [f"{number % 200}\n" for number in range(50_000)]
    new = ["first\n", *old[1:25_000], "middle\n", *old[25_000:-1]]
    signs = [line[0] for line in diffs.hunks("".join(old), "".join(new)).splitlines()]
    assert (signs.count("-"), signs.count("+"), signs.count("@")) == (2, 2, 3)


def test_a_one_line_patch_and_its_diff_take_steps_in_proportion_to_the_file():
    def steps(count):
        rows = [f"{number * 7919 % 200}\n" for number in range(count)]
        old, counter = (
            "".join([*rows[: count // 2], "old\n", *rows[count // 2 :]]),
            itertools.count(),
        )
        sys.setprofile(lambda *_: next(counter))
        try:
            diff = diffs.hunks(old, patched(old, "-old\n+new"))
        finally:
            sys.setprofile(None)
        assert "-old\n+new\n" in diff
        return next(counter)

    assert steps(50_000) < 12 * steps(5_000)
