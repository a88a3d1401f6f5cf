"""What becomes of the files that define hooks."""

import json

import pytest

from treadle.hooks import definitions, outputs


def found_in(tmp_path, text, source="user"):
    (tmp_path / "hooks.json").write_text(text, newline="")
    return definitions.find([(tmp_path / "hooks.json", source)], [])


def with_matcher(matcher):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": "true"}]}
    return json.dumps({"hooks": {"PreToolUse": [group]}}, indent=1)


def test_a_file_saved_on_windows_is_the_same_hook(tmp_path):
    clean = found_in(tmp_path, with_matcher("Bash"))
    assert clean.hooks and not clean.problems
    assert found_in(tmp_path, "\ufeff" + with_matcher("Bash").replace("\n", "\r\n")) == clean


@pytest.mark.parametrize("matcher", ["bash", " Bash ", "Bash.", "Bash, Read", "Edit | Bash"])
def test_a_matcher_that_misses_the_tool_it_names_is_pointed_out(tmp_path, matcher):
    assert "`Bash`" in found_in(tmp_path, with_matcher(matcher)).problems[0].message


@pytest.mark.parametrize("matcher", ["Edit|Write", "^Ba", "mcp__files__read", "mcp__.*", "*", ""])
def test_a_sound_matcher_gets_no_warning(tmp_path, matcher):
    assert not found_in(tmp_path, with_matcher(matcher)).problems


@pytest.mark.parametrize("text", ['{"hooks": {},}', '{"hooks": {"Stpo": []}}', with_matcher("(")])
def test_a_skipped_hook_is_a_lost_restriction_only_if_it_is_an_administrators(tmp_path, text):
    waivers = [found_in(tmp_path, text, each).problems[0].waiver for each in ("user", "system")]
    assert waivers == [None, "hooks"]


def test_a_misspelt_event_is_answered_with_its_real_name(tmp_path):
    (problem,) = found_in(tmp_path, '{"hooks": {"pre_tool_use": []}}').problems
    assert "did you mean `PreToolUse`?" in problem.message


def test_an_answer_that_begins_with_a_byte_order_mark_still_blocks():
    answer = '\ufeff{"decision": "block", "reason": "no"}\r\n'
    assert outputs.understand("PreToolUse", 0, answer, "").block == "no"
