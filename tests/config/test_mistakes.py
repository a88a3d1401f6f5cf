"""Files as people really write them: each works, or is refused with its place and the cause."""

import pytest

CLEAN = 'model = "modèle"\ndeveloper_instructions = """\na\nb"""\n[agents]\nmax_depth = 2\n'


@pytest.mark.parametrize("saved", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.strip()])
def test_a_byte_order_mark_and_line_endings_change_nothing(user, saved):
    assert user.load(saved).settings == user.load(CLEAN).settings


def test_a_choice_may_be_in_capitals(user):
    assert user.load(TREADLE_LOG_LEVEL="DEBUG").settings.log_level == "debug"


def test_paths_start_at_home_or_beside_the_file(user):
    text = 'log_file = "logs/a"\n[sandbox_workspace_write]\nwritable_roots = ["~", "~/b/"]'
    loaded = user.load(text).settings

    assert loaded.log_file == f"{user.ours.parent}/logs/a"
    assert loaded.sandbox_workspace_write.writable_roots == (f"{user.path}", f"{user.path}/b")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nmodel = 4", ":2: `model` must be text in quotes, not a number"),
        ('model = " "', ":1: `model` must be one line of text, and not empty"),
        ('log_level = "loud"', ":1: `log_level` must be one of debug, info, warning, error, not"),
        ("drain_timeout_secs = -1", ":1: `drain_timeout_secs` must be at least 0, not -1"),
        ("drain_timeout_secs = nan", ":1: `drain_timeout_secs` must be at least 0, not nan"),
        ("drain_timeout_secs = inf", ":1: `drain_timeout_secs` must be at most"),
        ("max_loaded_threads = true", ":1: `max_loaded_threads` must be a whole number"),
        ('allow_login_shell = "no"', ":1: `allow_login_shell` must be true or false, not text"),
        ("agents = 3", ":1: `agents` must be a table"),
        ("[agents] # ours\n# x\nmax_depth = 1.5", ":3: `agents.max_depth` must be a whole number"),
        ("[model_providers.a]\nname = 'a'", ":1: `model_providers.a` needs a `base_url`"),
        ("[model_providers.a]\nbase_url = 'gpu:80'", ":2: `model_providers.a.base_url` must be a"),
        ("[mcp_servers.a]\nargs = []", ":1: `mcp_servers.a` needs either a `command` or a `url`"),
        ("[mcp_servers.a]\nargs = '-v'", ":2: `mcp_servers.a.args` must be a list, not text"),
        ("[mcp_servers.a]\nargs = [80]", ":2: `mcp_servers.a.args` has an entry that must be text"),
        ("profile = 'gone'", ":1: `profile` names neither a [profiles.gone] table nor a file"),
        ("profile = 'p'\n[profiles.p]\nmodel = 1", ":3: `profiles.p.model` must be text"),
        ("\nmodel = gpt", ": is not valid TOML: Invalid value (at line 2, column 9); text needs"),
        (
            "a = \u201cb",
            ": is not valid TOML: Invalid value (at line 1, column 5); there is a left",
        ),
        ("\nmodel = 'é'".encode("latin-1"), ":2: is not UTF-8"),
        pytest.param("#" * 2**20 + "\n", ": is larger than the limit", id="huge"),
        pytest.param("a = " + "[" * 5000, ": is nested too deeply", id="deep"),
    ],
)
def test_a_refusal_names_the_file_the_line_the_key_and_the_cause(user, text, complaint):
    assert user.refusal(text).startswith(f"{user.ours}{complaint}")


def test_a_refusal_names_the_variable_or_the_flag(user):
    assert user.refusal(TREADLE_LOG_LEVEL="loud").startswith("TREADLE_LOG_LEVEL: `log_level`")
    assert user.refusal(flags=["agents.max_depth=x"]).startswith("--config: `agents.max_depth`")
    assert user.refusal(flags=["a=1", "model"]).startswith("--config number 2: must have the form")


@pytest.mark.parametrize(
    "line",
    [
        'env_key = "sk-SECRET"',
        'wire_api = "sk-SECRET-1"',
        'base_url = "https://host/v1?key=SECRET"',
        'base_url = "https://user:SECRET@host:port"',
        'experimental_bearer_token = "SECRET\\nb"',
        'http_headers = "SECRET"',
        'http_headers = { A = "SECRET é" }',
        "experimental_bearer_token = SECRET",
    ],
)
def test_a_refusal_never_repeats_a_secret(user, line):
    assert "SECRET" not in user.refusal(f"[model_providers.openai]\n{line}")


def test_a_misspelt_name_is_reported_with_the_nearest_known_one(user):
    loaded = user.load('modle = "a"\nzzz = 1\n[agents]\nmax_dept = 1\nmodel = "b"')
    ignored = "is not a setting and is ignored"

    assert [warning.removeprefix(str(user.ours)) for warning in loaded.warnings] == [
        f":1: `modle` {ignored}; did you mean `model`?",
        f":2: `zzz` {ignored}",
        f":4: `agents.max_dept` {ignored}; did you mean `max_depth`?",
        f":5: `agents.model` {ignored}; move it above the first [table]",
    ]
    assert user.refusal('model_provider = "olama"').endswith("did you mean `ollama`?")


def test_keys_that_only_codex_has_share_one_warning_and_those_of_clients_get_none(user):
    loaded = user.load(codex='model_verbosity = "low"\n[features]\na = true\n[tui]\nb = 1')

    assert loaded.warnings == (
        f"{user.codex}: treadle ignores these Codex settings: model_verbosity, features.a",
    )


def test_codexs_other_spellings_are_understood(user):
    text = 'openai_base_url = "http://a"\napproval_policy = "on-failure"\n'
    loaded = user.load(codex=text + "[agents]\nmax_concurrent_threads_per_session = 2")

    assert loaded.settings.model_providers["openai"].base_url == "http://a"
    assert (loaded.settings.approval_policy, loaded.settings.agents.max_threads) == (
        "on-request",
        2,
    )
    assert loaded.warnings == ()


def test_a_value_of_codexs_that_treadle_cannot_use_is_skipped(user):
    loaded = user.load(codex='model = "a"\nmodel_context_window = 0')

    assert (loaded.settings.model, loaded.settings.model_context_window) == ("a", None)
    assert loaded.warnings == (
        f"{user.codex}:2: `model_context_window` must be at least 1, not 0 (it is skipped)",
    )


def test_a_value_of_codexs_that_guards_safety_has_to_be_replaced(user):
    assert f"{user.codex}:1: `approval_policy`" in user.refusal(codex='approval_policy = "ask"')
    assert user.load('approval_policy = "untrusted"').settings.approval_policy == "untrusted"


def test_a_server_of_codexs_with_an_unusable_key_is_skipped_whole(user):
    text = '[mcp_servers.a]\ncommand = "x"\ndisabled_tools = "rm"\n[mcp_servers.b]\ncommand = "y"'

    assert list(user.load(codex=text).settings.mcp_servers) == ["b"]
    assert user.load("[mcp_servers.a]\ndisabled_tools = []").settings.mcp_servers.keys() == {*"ab"}


def test_no_other_provider_stands_in_for_one_of_codexs_that_treadle_lacks(user):
    loaded = user.load(codex='model_provider = "amazon-bedrock"', OPENAI_API_KEY="key")

    assert loaded.settings.model_provider is None
    assert "`model_provider` must be one of openai" in loaded.warnings[0]


def test_an_unusable_address_of_codexs_never_falls_back_to_the_vendors(user):
    own = user.load(codex='[model_providers.own]\nbase_url = "gateway"')

    assert "own" not in own.settings.model_providers
    assert "must be a URL" in user.refusal(codex='openai_base_url = "gateway"')
