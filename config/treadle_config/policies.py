"""From the short names in settings to the policies that a thread holds."""

from typing import assert_never

from treadle_config.settings import Settings
from treadle_core.values.settings import (
    FullAccess,
    ReadOnly,
    SandboxMode,
    SandboxPolicy,
    WorkspaceWrite,
)


def sandbox_policy(mode: SandboxMode, settings: Settings) -> SandboxPolicy:
    match mode:
        case "read-only":
            return ReadOnly()
        case "workspace-write":
            options = settings.sandbox_workspace_write
            return WorkspaceWrite(
                writable_roots=options.writable_roots,
                network_access=options.network_access,
                exclude_slash_tmp=options.exclude_slash_tmp,
                exclude_tmpdir_env_var=options.exclude_tmpdir_env_var,
            )
        case "danger-full-access":
            return FullAccess()
        case _:
            assert_never(mode)
