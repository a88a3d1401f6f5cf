"""How the sandbox says that it cannot keep a promise."""

import os

INSTALL_FIX = "Install it with: sudo apt install bubblewrap (or dnf, pacman, apk)"
_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_FIX = (
    "sudo apt install apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_NAMESPACE_FIX = (
    "sudo sysctl -w user.max_user_namespaces=16384"
    " (a container must itself be allowed to make user namespaces)"
)


class SandboxUnavailable(Exception):
    """The message ends with the line that fixes it."""


def fix_for(exit_code: int | None, output: str) -> str | None:
    """The line that helps, if this is bubblewrap failing to make its sandbox."""
    if exit_code != 1 or not output.startswith("bwrap: "):
        return None
    complaint = output.partition("\n")[0]
    if "Unknown option" in complaint:
        return f"This bubblewrap is too old: it needs --bind-fd, as in 0.10. {INSTALL_FIX}"
    if not any(sign in complaint for sign in ("namespace", "uid map", "loopback", "mount proc")):
        return None
    fix = _APPARMOR_FIX if os.path.exists(_APPARMOR_SWITCH) else _NAMESPACE_FIX
    return f"This system blocks the sandbox. Allow it with: {fix}"
