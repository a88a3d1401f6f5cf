import pytest

from treadle_config import loader
from treadle_config.errors import SettingsError
from treadle_config.folders import Folders


class Home:
    """A home folder with a place for Codex's settings file and one for ours."""

    def __init__(self, path):
        self.path = path
        self.folders = Folders.locate({"HOME": str(path)})
        self.ours = self.folders.settings_file
        self.codex = self.folders.codex_home / "config.toml"
        self.ours.parent.mkdir(parents=True)
        self.codex.parent.mkdir()

    def load(self, ours=None, *, codex=None, flags=(), **environ):
        for file, content in ((self.ours, ours), (self.codex, codex)):
            if content is not None:
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        return loader.load(self.folders, environ, flags)

    def refusal(self, *args, **kwargs):
        with pytest.raises(SettingsError) as raised:
            self.load(*args, **kwargs)
        return str(raised.value)


@pytest.fixture
def user(tmp_path):
    return Home(tmp_path)
