"""`treadle doctor`: settings, provider, sandbox, store and units, each with its fix."""

import argparse
import os
import re
import subprocess
from collections.abc import Mapping, Sequence

import attrs
import trio

from treadle import __version__, logs
from treadle.app import checks
from treadle.app.checks import Finding
from treadle.cli.client import connect
from treadle.cli.connect import NoDaemon
from treadle.cli.layout import paragraph
from treadle.cli.terminal import Failure, Styled, say, say_json
from treadle.models.providers import open_providers
from treadle.resources.shared import open_shared_resources
from treadle.service import main as service
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders
from treadle_config.loader import Configuration

SYSTEMCTL_SECONDS = 10
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}
_RESTART = "Restart it with `systemctl --user restart treadle`."
_NO_SYSTEMD = "Run `treadle serve` yourself, or `loginctl enable-linger` for a session."


def doctor(arguments: argparse.Namespace) -> int:
    try:
        setup = service.read_setup(arguments.config, is_service=True)
    except SettingsError:
        setup = None
    configuration = setup.configuration if setup else None
    try:
        findings = _from_daemon(arguments)
    except Failure as failure:
        problem, _, fix = str(failure).partition("\n")
        optional = isinstance(failure, NoDaemon) and not arguments.connect
        daemon = Finding("daemon", "warning" if optional else "failed", problem, fix or _RESTART)
        findings = [daemon, *_from_here(configuration, arguments.config)]
    if arguments.connect or os.environ.get("TREADLE_HOME"):
        findings.append(Finding("units", "skipped", "they serve the default socket alone"))
    else:
        findings.append(check_units(_unit("treadle.service"), _unit("treadle.socket")))
    if arguments.json:
        say_json({"checks": [attrs.asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            say(
                Styled(f"{finding.verdict:8}", _STYLES[finding.verdict]),
                Styled(finding.name, "bold"),
            )
            paragraph(finding.detail, indent=" " * 8)
            if finding.fix:
                paragraph(Styled(f"Fix: {finding.fix}", "cyan"), indent=" " * 8)
    return int(any(finding.verdict == "failed" for finding in findings))


def _from_daemon(arguments: argparse.Namespace) -> list[Finding]:
    with connect(arguments) as client:
        report = client.call("treadle/doctor")
    running = f"treadle {report['version']}, pid {report['pid']}"
    if report["version"] == __version__:
        daemon = Finding("daemon", "ok", running)
    else:
        daemon = Finding("daemon", "warning", f"{running}; this command is {__version__}", _RESTART)
    return [daemon, *(Finding(**check) for check in report["checks"])]


def _from_here(configuration: Configuration | None, flags: Sequence[str]) -> list[Finding]:
    if configuration is None:
        folders = Folders.locate(os.environ)
        return [
            checks.check_settings(folders, os.environ, flags, None),
            *(
                Finding(name, "skipped", "needs usable settings")
                for name in ("provider", "sandbox")
            ),
            checks.check_store(folders, None),
        ]
    with logs.quietly(configuration.settings, configuration.environ):
        return trio.run(_check_all, configuration)


async def _check_all(configuration: Configuration) -> list[Finding]:
    async with (
        open_providers(configuration.environ) as providers,
        open_shared_resources(
            configuration=lambda: configuration,
            projects={},
            folders=configuration.folders,
            environ=configuration.environ,
            providers=providers,
            private_paths=(),
        ) as resources,
    ):
        return await checks.check_all(configuration, providers, resources)


def _unit(name: str) -> Mapping[str, str]:
    """Its properties, or none if there is no user manager to ask."""
    command = ["systemctl", "--user", "show", name]
    try:
        shown = subprocess.run(command, capture_output=True, timeout=SYSTEMCTL_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return dict(re.findall(r"(?m)^(\w+)=(.*)$", shown.decode(errors="replace")))


def check_units(unit: Mapping[str, str], socket: Mapping[str, str]) -> Finding:
    if not unit:
        return Finding("units", "skipped", "systemd has no user session here", _NO_SYSTEMD)
    if "not-found" in (unit.get("LoadState"), socket.get("LoadState")):
        return Finding("units", "warning", "they are not installed", "Run `deploy/install`.")
    if unit.get("ActiveState") == "failed" or unit.get("SubState") == "auto-restart":
        problem = f"treadle.service has failed ({unit.get('Result')})"
        return Finding("units", "failed", problem, f"See why with `treadle logs`. {_RESTART}")
    if socket.get("ActiveState") != "active":
        fix = "Run `systemctl --user enable --now treadle.socket`."
        return Finding("units", "failed", "treadle.socket is not listening", fix)
    if unit.get("NeedDaemonReload") == "yes":
        fix = "Run `systemctl --user daemon-reload`."
        return Finding("units", "warning", "treadle.service has changed on disk", fix)
    return Finding("units", "ok", f"the socket listens, and the service is {unit['ActiveState']}")
