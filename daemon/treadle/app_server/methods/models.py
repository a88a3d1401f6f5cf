"""Which models there are."""

import trio

from treadle.app.named_models import named_models
from treadle.app_server.methods.registry import Call, NoParams, method
from treadle.models.quirks import DEFAULT_EFFORT

# Menus number these, so the usual three come first.
_EFFORTS = {
    "low": "Quick answers",
    "medium": "A balance of speed and depth",
    "high": "Thinks longer, for hard problems",
    "xhigh": "Thinks longer still",
    "max": "Thinks for as long as it can",
    "minimal": "Next to no reasoning",
    "none": "No reasoning",
    DEFAULT_EFFORT: "Whatever the model does when it is not told",
}


@method("model/list")
async def list_models(call: Call, params: NoParams) -> object:
    settings = call.daemon.configuration.settings
    default = settings.model_provider
    models = await trio.to_thread.run_sync(named_models, call.daemon.configuration)
    # One that the default provider has is chosen by its name alone, whoever else has it.
    models |= dict.fromkeys(await call.daemon.providers.list_models(settings), default)
    data = [
        {
            "id": name,
            "model": name,
            "displayName": name,
            "description": f"From the provider {provider}"
            + ("" if provider == default else ", for threads that use it"),
            "hidden": False,
            "inputModalities": ["text", "image"],
            "isDefault": name == settings.model,
            "defaultReasoningEffort": settings.model_reasoning_effort or DEFAULT_EFFORT,
            "supportedReasoningEfforts": _described(
                call.daemon.providers.efforts(provider or "", name, settings)
            ),
        }
        for name, provider in models.items()
    ]
    return {"data": data, "nextCursor": None}


def _described(efforts: list[str]) -> list[object]:
    return [
        {"reasoningEffort": name, "description": text}
        for name, text in _EFFORTS.items()
        if name in efforts
    ]
