import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from treadle_config.editing import Edit, write
from treadle_config.errors import SettingsError, VersionConflict
from treadle_config.view import describe

SECRETS = """
api_key = "SECRET"
[model_providers.a]
base_url = "https://user:SECRET@host/SECRET"
experimental_bearer_token = "SECRET"
http_headers = { A = "SECRET" }
query_params = { key = "SECRET" }
[mcp_servers.url]
command = "server"
args = ["--token", "SECRET"]
env = { TOKEN = "SECRET" }
[mcp_servers.c]
url = "https://host/SECRET/mcp?key=SECRET"
http_headers = { A = "SECRET" }
[profiles.unused.model_providers.a]
experimental_bearer_token = "SECRET"
[shell_environment_policy.set]
TOKEN = "SECRET"
"""


def replace(key, value):
    return Edit(key, value, merge=False)


def test_a_client_is_shown_no_secret(user):
    loaded = user.load(SECRETS, codex=SECRETS, OPENAI_API_KEY="SECRET")
    shown = describe(loaded, include_layers=True)

    assert shown["config"]["model_providers"] == {"a": {"base_url": "https://host"}}
    assert "SECRET" not in json.dumps(shown)


def test_a_client_is_shown_its_own_keys_and_where_each_key_came_from(user):
    codex = '[projects."/a.b"]\ntrust_level = "trusted"\n[tui]\nseen = 2026-01-02\nx = inf'
    loaded = user.load('model = "a"', codex=codex, flags=["log_level=debug"])
    shown = json.loads(json.dumps(describe(loaded, include_layers=True), allow_nan=False))

    assert shown["config"]["projects"] == {"/a.b": {"trust_level": "trusted"}}
    assert shown["origins"]["model"]["name"]["file"] == str(user.ours)
    assert [each["name"]["type"] for each in shown["layers"]] == ["sessionFlags", "user", "system"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_write_keeps_comments_and_line_endings(user, newline):
    before = '# mine\nmodel = "a"  # fast\nreview_model = "r"\n\n[agents]\nmax_depth = 2  # why\n'
    after = '# mine\nmodel = "b"  # fast\n\n[agents]\nmax_depth = 2  # why\nmax_threads = 3\n'
    edits = [replace("model", "b"), replace("review_model", None), replace("tui.absent", None)]

    write(
        user.load(before.replace("\n", newline)), [*edits, Edit("agents", {"max_threads": 3}, True)]
    )

    assert user.ours.read_bytes().decode() == after.replace("\n", newline)


@pytest.mark.parametrize(
    "before",
    [
        "",
        '[projects."/x"]\ntrust_level = "trusted"',
        'projects = { "/x" = { trust_level = "trusted" } }',
        'projects."/x".trust_level = "trusted"',
        '[projects."/x"]\n[agents]\n[projects."/y"]\n',
    ],
)
def test_keys_land_in_their_own_tables_however_the_file_is_laid_out(user, before):
    edits = [replace('projects."/a.b/\\"c".trust_level', "trusted"), replace("model", "a\\b")]
    write(user.load(before), edits)

    after = tomllib.loads(user.ours.read_text())
    assert after["model"] == "a\\b"
    assert after["projects"].pop('/a.b/"c') == {"trust_level": "trusted"}
    assert after["projects"] == tomllib.loads(before).get("projects", {})


def test_a_write_makes_a_private_file_and_leaves_codexs_alone(user):
    user.ours.parent.rmdir()
    write(user.load(codex='model = "a"'), [replace("model", "b")])

    assert user.codex.read_text() == 'model = "a"'
    assert user.load().settings.model == "b"
    assert user.ours.stat().st_mode & 0o777 == 0o600


def test_a_write_goes_through_a_link(user):
    target = user.path / "dotfiles.toml"
    user.ours.symlink_to(target)
    write(user.load(""), [replace("model", "b")])

    assert user.ours.is_symlink()
    assert target.read_text() == 'model = "b"\n'


@pytest.mark.parametrize(
    "edit", [replace("sandbox_mode", "open"), replace("a..b", 1), replace("tui.a", [None])]
)
def test_one_bad_edit_stops_them_all(user, edit):
    with pytest.raises(SettingsError):
        write(user.load('model = "a"'), [replace("model", "b"), edit])

    assert user.ours.read_text() == 'model = "a"'
    assert list(user.ours.parent.iterdir()) == [user.ours]


def test_a_write_against_an_older_version_is_refused(user):
    loaded = user.load('model = "a"')
    read = describe(loaded, include_layers=False)["origins"]["model"]["version"]
    written = write(loaded, [replace("model", "b")], read)["version"]

    with pytest.raises(VersionConflict):
        write(loaded, [replace("model", "c")], read)
    assert write(loaded, [replace("model", "c")], written)["status"] == "ok"


def test_a_write_says_when_a_stronger_layer_hides_it(user):
    result = write(user.load(TREADLE_MODEL="fixed"), [replace("model", "b")])

    assert result["status"] == "okOverridden"
    assert result["overriddenMetadata"]["effectiveValue"] == "fixed"
    assert "TREADLE_MODEL" in result["overriddenMetadata"]["message"]


def test_writers_at_the_same_time_lose_nothing(user):
    loaded = user.load("")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: write(loaded, [replace(f"tui.k{n}", n)]), range(16)))

    assert len(tomllib.loads(user.ours.read_text())["tui"]) == 16
