import subprocess
import sys
from pathlib import Path

from treadle_config.folders import Folders


def test_folders_follow_the_xdg_variables():
    xdg = {"XDG_CONFIG_HOME": "/c", "XDG_DATA_HOME": "/d", "XDG_RUNTIME_DIR": "/r"}
    folders = Folders.locate({"HOME": "/h"} | xdg)

    assert folders.settings_file == Path("/c/treadle/config.toml")
    assert folders.data == Path("/d/treadle")
    assert folders.socket == Path("/r/treadle/treadle.sock")
    assert folders.codex_home == Path("/h/.codex")


def test_empty_and_relative_xdg_variables_count_as_unset():
    folders = Folders.locate({"HOME": "/h", "XDG_CONFIG_HOME": "", "XDG_DATA_HOME": "data"})

    assert folders.config == Path("/h/.config/treadle")
    assert folders.data == Path("/h/.local/share/treadle")


def test_treadle_home_holds_everything():
    folders = Folders.locate({"HOME": "/h", "TREADLE_HOME": "~/t", "XDG_RUNTIME_DIR": "/r"})

    assert {folders.config, folders.data, folders.runtime} == {Path("/h/t")}


def test_with_no_login_session_the_socket_is_kept_beside_the_data(monkeypatch):
    monkeypatch.setattr("os.getuid", lambda: 2**31 - 7)

    assert Folders.locate({"HOME": "/h"}).runtime == Path("/h/.local/share/treadle/run")


def test_locating_the_folders_imports_no_library():
    code = "import sys, treadle_config.folders; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"attrs", "trio", "structlog", "tomllib"} & set(imported)
