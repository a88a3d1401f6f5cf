"""Skills, and where they are looked for. Nothing is cached, so every listing is a reload."""

import attrs

from treadle.app_server.methods.registry import Call, few, method


@attrs.frozen(kw_only=True)
class ListParams:
    cwds: tuple[str, ...] = ()


@method("skills/list")
async def list_skills(call: Call, params: ListParams) -> object:
    entries = []
    for cwd in few("cwds", params.cwds) or (call.cwd,):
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
    roots = few("extraRoots", params.extra_roots)
    call.daemon.resources.extra_skill_roots = tuple(map(call.absolute, roots))
    return {}
