"""What `treadle doctor` says of a sandbox that works. It blocks."""

from collections.abc import Iterator, Mapping

from treadle.sandbox import credentials, landlock
from treadle_config.settings import Settings


def shortcomings() -> Iterator[str]:
    """What this machine cannot give. None of it weakens the protection."""
    if isinstance(reason := landlock.restriction(), str):
        yield f"Commands cannot use unix sockets of their own: {reason}."


def warnings(
    settings: Settings, home: str, environ: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """What the settings leave open, each with its fix."""
    hosts = settings.sandbox.allowed_hosts
    stores = ", ".join(credentials.stores(home, environ))
    exposed = f"commands can read your credential stores ({stores or 'none yet'}) and send them out"
    if settings.sandbox_workspace_write.network_access and not hosts:
        yield (
            f"`network_access` grants the whole network, so {exposed}.",
            "List what they need in `sandbox.allowed_hosts`, or add to `sandbox.deny_read`.",
        )
    elif settings.sandbox_mode == "danger-full-access" and (stores or hosts):
        unused = " `sandbox.allowed_hosts` does not apply." if hosts else ""
        yield (
            f"`danger-full-access` grants the whole network, so {exposed}.{unused}",
            'Set sandbox_mode = "workspace-write", or add to `sandbox.deny_read`.',
        )
