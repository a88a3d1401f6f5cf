"""tests/mutate is too slow for every run, so this keeps its list in step with the core."""

import tomllib
from pathlib import Path

import treadle_core


def test_each_safeguard_names_exactly_one_place_in_the_core():
    core = Path(treadle_core.__file__).parent
    safeguards = tomllib.loads(Path(__file__).with_name("safeguards.toml").read_text())

    places = {
        name: (core / each["file"]).read_text().count(each["text"])
        for name, each in safeguards.items()
    }

    assert places == dict.fromkeys(safeguards, 1)
