"""Which models there are."""

from treadle.app_server.methods.registry import Call, NoParams, method

_EFFORTS = {
    "low": "Quick answers",
    "medium": "A balance of speed and depth",
    "high": "Thinks longer, for hard problems",
}


@method("model/list")
async def list_models(call: Call, params: NoParams) -> object:
    settings = call.daemon.configuration.settings
    efforts = [{"reasoningEffort": name, "description": text} for name, text in _EFFORTS.items()]
    data = [
        {
            "id": name,
            "model": name,
            "displayName": name,
            "description": f"From the provider {settings.model_provider}",
            "hidden": False,
            "inputModalities": ["text", "image"],
            "isDefault": name == settings.model,
            "defaultReasoningEffort": settings.model_reasoning_effort or "medium",
            "supportedReasoningEfforts": efforts,
        }
        for name in await call.daemon.providers.list_models(settings)
    ]
    return {"data": data, "nextCursor": None}
