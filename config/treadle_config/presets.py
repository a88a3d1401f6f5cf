"""The providers that work by name alone, and which one is used when none is chosen."""

from collections.abc import Iterator, Mapping

from treadle_config.layers import Layer, Source
from treadle_config.settings import ProviderSettings
from treadle_config.tables import Table, nest
from treadle_config.values import Anchors

PRESETS: Table = {
    "openai": {
        "name": "OpenAI",
        "base_url": "https://api.openai.com/v1",
        "env_key": "OPENAI_API_KEY",
        "env_http_headers": {
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
    },
    "anthropic": {
        "name": "Anthropic",
        "base_url": "https://api.anthropic.com/v1",
        "wire_api": "anthropic",
        "env_key": "ANTHROPIC_API_KEY",
    },
    "ollama": {"name": "Ollama", "base_url": "http://localhost:11434/v1", "wire_api": "chat"},
    "lmstudio": {"name": "LM Studio", "base_url": "http://localhost:1234/v1", "wire_api": "chat"},
    "llamacpp": {"name": "llama.cpp", "base_url": "http://localhost:8080/v1", "wire_api": "chat"},
}

# A key that comes with one of these is for that gateway, and must not go to the vendor instead.
# Anthropic's own clients add the version to theirs.
_GATEWAYS = {"openai": ("OPENAI_BASE_URL", ""), "anthropic": ("ANTHROPIC_BASE_URL", "/v1")}


def preset_layers(environ: Mapping[str, str], anchors: Anchors) -> Iterator[Layer]:
    yield Layer(Source("preset", "presets", anchors), {"model_providers": PRESETS})
    for provider, (variable, suffix) in _GATEWAYS.items():
        if url := environ.get(variable, "").strip().rstrip("/"):
            table = nest(
                ("model_providers", provider, "base_url"), url.removesuffix(suffix) + suffix
            )
            yield Layer(Source("preset", variable, anchors), table)


def token_variable(name: str, provider: ProviderSettings) -> str | None:
    """The variable whose bearer token will do in place of the key, as in Anthropic's clients."""
    is_preset = (name, provider.env_key) == ("anthropic", "ANTHROPIC_API_KEY")
    return "ANTHROPIC_AUTH_TOKEN" if is_preset else None


def provider_with_key(
    model: str | None, providers: Mapping[str, ProviderSettings], environ: Mapping[str, str]
) -> str | None:
    """A hosted provider whose key is set. Local servers are never probed for."""
    is_claude = (model or "").lower().startswith("claude")
    for name in ("anthropic", "openai") if is_claude else ("openai", "anthropic"):
        variables = providers[name].env_key, token_variable(name, providers[name])
        if any(environ.get(variable or "", "").strip() for variable in variables):
            return name
    return None
