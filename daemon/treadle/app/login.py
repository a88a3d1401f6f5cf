"""The API key that a user has logged in with. It takes the place of OPENAI_API_KEY."""

import os
import tempfile
from collections.abc import MutableMapping
from pathlib import Path

from treadle_config.errors import SettingsError

VARIABLE = "OPENAI_API_KEY"
MAX_KEY_CHARACTERS = 4096


class Login:
    """Keeps the daemon's copy of the environment in step with the file. Every method blocks."""

    def __init__(self, file: Path, environ: MutableMapping[str, str], given: str | None) -> None:
        """A key that is `given` to this process wins over the stored one."""
        self._given = given
        self._file = file
        self._environ = environ
        self._inherited = environ.get(VARIABLE)
        self.is_logged_in = False

    def read(self) -> None:
        try:
            key = self._file.read_text("utf-8-sig", "replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            key = ""
        except OSError as error:
            raise SettingsError(f"{self._file}: cannot be read: {error.strerror}") from None
        self.is_logged_in = bool(key)
        if in_force := self._given or key or self._inherited:
            self._environ[VARIABLE] = in_force
        else:
            self._environ.pop(VARIABLE, None)

    def save(self, key: str) -> None:
        """Raises ValueError for what cannot be a key, and OSError."""
        key = key.removeprefix("\ufeff").strip()
        if not (0 < len(key) <= MAX_KEY_CHARACTERS and all("!" <= each <= "~" for each in key)):
            raise ValueError(
                f"an API key is one word of at most {MAX_KEY_CHARACTERS} ASCII characters"
            )
        # The draft is for its owner alone from the start, and replaces the old key in one step.
        descriptor, draft = tempfile.mkstemp(dir=self._file.parent)
        try:
            with open(descriptor, "w") as file:
                print(key, file=file, flush=True)
                os.fsync(descriptor)
            os.replace(draft, self._file)
        finally:
            Path(draft).unlink(missing_ok=True)
        self.read()

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)
        self.read()
