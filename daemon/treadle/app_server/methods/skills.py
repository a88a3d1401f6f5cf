"""Skills, and where they are looked for. Nothing is cached, so every listing is a reload."""

import attrs

from treadle.app_server.methods.registry import Call, method
from treadle.rpc.limits import MAX_FILTER_VALUES
from treadle_core.values.errors import Refusal


@attrs.frozen(kw_only=True)
class ListParams:
    cwds: tuple[str, ...] = ()


@method("skills/list")
async def list_skills(call: Call, params: ListParams) -> object:
    if len(params.cwds) > MAX_FILTER_VALUES:
        raise Refusal(f"Invalid request: `cwds` may have at most {MAX_FILTER_VALUES} entries")
    entries = []
    for cwd in params.cwds or (call.cwd,):
        project = await call.daemon.resources.read_project_files(
            call.absolute(cwd), call.daemon.configuration.settings, notes_bytes=0
        )
        errors = [{"path": path, "message": problem} for path, problem in project.problems.items()]
        entries.append({"cwd": cwd, "skills": project.skills, "errors": errors})
    return {"data": entries}


@attrs.frozen(kw_only=True)
class RootsParams:
    extra_roots: tuple[str, ...]


@method("skills/extraRoots/set")
async def set_extra_roots(call: Call, params: RootsParams) -> object:
    """For every thread of this daemon, in place of those that were set before."""
    if len(params.extra_roots) > MAX_FILTER_VALUES:
        raise Refusal(f"Invalid request: `extraRoots` may have at most {MAX_FILTER_VALUES} entries")
    call.daemon.resources.extra_skill_roots = tuple(map(call.absolute, params.extra_roots))
    return {}
