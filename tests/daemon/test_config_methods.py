"""Settings, as a client reads and writes them."""

import json

import pytest

SETTINGS = """# Mine.
model_reasoning_effort = "low"  # quick

[model_providers.acme]
base_url = "https://user:secret-1@acme.example/v1"
http_headers = { X-Key = "secret-2" }
experimental_bearer_token = "secret-3"
"""


@pytest.fixture
def client(home, unchecked):
    (home / "config.toml").write_text(SETTINGS)
    return unchecked().connect()


def edit(key, value):
    return {"keyPath": key, "value": value, "mergeStrategy": "upsert"}


def test_a_read_shows_each_source_and_no_secret(client, schema):
    result = client.call("config/read", includeLayers=True, cwd=".")
    assert schema.problem({"id": 1, "result": result}, "config/read") is None
    assert result["config"]["model_reasoning_effort"] == "low"
    assert result["origins"]["model"]["name"]["type"] == "sessionFlags"
    assert "acme.example" in json.dumps(result) and "secret" not in json.dumps(result["config"])
    assert "secret-" not in json.dumps(result)


def test_a_write_keeps_comments_and_applies_to_new_threads(client, home, schema):
    edits = [edit("model_reasoning_effort", "high"), edit('projects."/a.b".trust_level', "trusted")]
    result = client.call("config/batchWrite", edits=edits)
    assert schema._check("write", {"$ref": "#/definitions/v2/ConfigWriteResponse"}, result) is None
    assert (home / "config.toml").read_text().startswith(SETTINGS.replace('"low"', '"high"'))
    assert client.call("config/read")["config"]["projects"] == {"/a.b": {"trust_level": "trusted"}}
    assert client.call("thread/start")["reasoningEffort"] == "high"


def test_a_bad_stale_or_misdirected_write_changes_nothing(client, home):
    good = edit("model_reasoning_effort", "high")
    for params, code in (
        (edit("sandbox_mode", "loose"), "configValidationError"),
        (good | {"expectedVersion": "sha256:0"}, "configVersionConflict"),
        (good | {"filePath": str(home / "other.toml")}, "configLayerReadonly"),
    ):
        error = client.refused("config/value/write", **params)
        assert error["data"] == {"config_write_error_code": code}
    assert (home / "config.toml").read_text() == SETTINGS
