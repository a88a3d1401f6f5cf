"""How a command line is given to a shell, and what the shell's profile may not undo."""

import re
import shlex
from collections.abc import Mapping, Set

import attrs

from treadle.processes.environment import UNATTENDED, exclusions
from treadle.processes.launcher import Launch
from treadle.proxy.destinations import EXPORTS_VARIABLE
from treadle.tools.context import ToolContext
from treadle_config.settings import EnvironmentPolicy

_SYSTEM_FOLDERS = frozenset(
    f"{root}/{name}" for root in ("", "/usr", "/usr/local", "/snap") for name in ("bin", "sbin")
) | {"/usr/games", "/usr/local/games"}


def shell_argv(context: ToolContext, command: str, *, login: bool) -> tuple[str, str, str]:
    flags = "-lc" if login and context.settings.allow_login_shell else "-c"
    return context.launcher.shell, flags, command


def despite_profile(secrets: Set[str], launch: Launch) -> Launch:
    """A profile is where people export their keys and their editor, and Debian's resets PATH."""
    shell, flags, command = launch.argv
    names = " ".join(sorted(name for name in secrets if name.isascii() and name.isidentifier()))
    steps = [f"unset -v {names}"]
    if flags == "-lc":
        if launch.enclosure:
            steps += _unset_excluded(launch.enclosure.settings.shell_environment_policy)
        if kept := _assignments(launch.env):
            steps.append(f"export {' '.join(kept)}")
        if launch.boundary:
            steps.append(f'eval "${{{EXPORTS_VARIABLE}-}}"')
    return attrs.evolve(launch, argv=(shell, flags, "; ".join((*steps, command))))


def _unset_excluded(policy: EnvironmentPolicy) -> list[str]:
    """Only the shell knows which variables its profile has exported."""
    patterns = [each for each in exclusions(policy) if re.fullmatch(r"[\w*?]+", each, re.ASCII)]
    if not patterns:
        return []
    names = "|".join(patterns).replace("*", r"\w*").replace("?", r"\w")
    spared = "|".join(["[0-9].*", *filter(str.isidentifier, policy.set)])
    script = shlex.quote(rf"/^({spared})=/d; s/^({names})=.*/\1/Ip")
    return [f"unset -v no_such_variable $(command -p env | command -p sed -nE {script})"]


def _assignments(env: Mapping[str, str]) -> list[str]:
    # A profile's EDITOR can stay, since programs look at VISUAL first.
    names = (name for name in UNATTENDED if name in env and name != "EDITOR")
    kept = [f"{name}={shlex.quote(env[name])}" for name in names]
    # A service has only the system's folders, which must not hide those that the profile adds.
    if (path := env.get("PATH")) and not _SYSTEM_FOLDERS.issuperset(path.split(":")):
        kept.append(f'PATH={shlex.quote(path)}"${{PATH:+:$PATH}}"')
    return kept
