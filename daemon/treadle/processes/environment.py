"""Which of the daemon's environment variables a child gets."""

import os
import re
from collections.abc import Collection, Mapping

# What a service manager tells the daemon alone. With these, a child could speak in its name.
_SERVICE_VARIABLE = re.compile(
    r"NOTIFY_SOCKET|LISTEN_(PID|PIDFDID|FDS|FDNAMES)|WATCHDOG_(PID|USEC)|INVOCATION_ID"
    r"|JOURNAL_STREAM|MAINPID|MANAGERPID(FDID)?|SYSTEMD_EXEC_PID|MEMORY_PRESSURE_(WATCH|WRITE)"
    r"|(CREDENTIALS|RUNTIME|STATE|CACHE|LOGS|CONFIGURATION)_DIRECTORY"
)
_SECRET_NAME = re.compile(
    r"(^|_)(API)?KEYS?($|_)|TOKEN($|_)|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE
)

# Nobody is there to page through output, and colours only cost the model tokens.
UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "NO_COLOR": "1", "TERM": "dumb"}


def child_environment(environ: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    """Everything but the named secrets, and the service manager's variables and credentials."""
    # The daemon holds each credential as a variable named after its file. The folder is in memory.
    folder = environ.get("CREDENTIALS_DIRECTORY", "")
    withheld = {*secrets, *(os.listdir(folder) if os.path.isdir(folder) else ())}
    return {
        name: value
        for name, value in environ.items()
        if name not in withheld and not _SERVICE_VARIABLE.fullmatch(name)
    }


def without_likely_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """For the sandbox, which is also denied the keys that treadle has not been told about."""
    return {
        name: value
        for name, value in environ.items()
        # These hold the names of git's settings, and git will not start with one missing.
        if name.startswith("GIT_CONFIG_KEY_") or not _SECRET_NAME.search(name)
    }
