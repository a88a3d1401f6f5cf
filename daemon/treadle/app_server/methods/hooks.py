"""`hooks/list`, which reads the files afresh."""

import attrs
import trio

from treadle.app_server.methods.registry import Call, method
from treadle.hooks.definitions import Hook
from treadle.resources import safeguards
from treadle_config.errors import SettingsError


@attrs.frozen(kw_only=True)
class ListParams:
    cwds: tuple[str, ...] | None = None


@method("hooks/list")
async def list_hooks(call: Call, params: ListParams) -> object:
    await call.daemon.refresh()
    configuration, client = call.daemon.configuration, call.connection.client
    own_keys = client.config if client else {}

    def entry(cwd: str) -> dict[str, object]:
        try:
            project = safeguards.project_at(configuration, cwd, own_keys)
            found = safeguards.find_hooks(configuration.with_project(project), project, own_keys)
        except SettingsError as error:
            return {"hooks": [], "warnings": [], "errors": [{"path": cwd, "message": str(error)}]}
        warnings = [problem.message for problem in found.problems]
        return {"hooks": [*map(_metadata, found.hooks)], "warnings": warnings, "errors": []}

    cwds = [*map(call.absolute, params.cwds or ())] or [call.cwd]
    entries = await trio.to_thread.run_sync(lambda: [*map(entry, cwds)], abandon_on_cancel=True)
    # A client that names no directory, and has no hooks, is promised an empty list.
    named = zip(cwds, entries, strict=True)
    return {"data": [{"cwd": cwd} | e for cwd, e in named if params.cwds or any(e.values())]}


def _metadata(hook: Hook) -> object:
    return {
        "key": hook.key,
        "eventName": hook.wire_event,
        "handlerType": "command",
        "command": hook.command,
        "async": hook.is_async,
        "matcher": hook.matcher,
        "timeoutSec": hook.timeout_seconds,
        "statusMessage": hook.status_message,
        "source": hook.source,
        "sourcePath": hook.path,
        "pluginId": None,
        "displayOrder": hook.order,
        "enabled": hook.enabled,
        "isManaged": hook.trust == "managed",
        "currentHash": hook.digest,
        "trustStatus": hook.trust,
    }
