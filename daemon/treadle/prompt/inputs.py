"""Turns a user's input into what the model gets."""

import os
from collections.abc import Callable, Sequence
from typing import assert_never

import trio

from treadle.prompt.project_files import MAX_FILE_BYTES
from treadle.sandbox import files
from treadle.sandbox.boundary import Boundary
from treadle.tools.images import load_image
from treadle_core.values.entries import Image, Part, Text
from treadle_core.values.errors import Refusal
from treadle_core.values.items import ImageInput, LocalImageInput, NamedInput, TextInput, UserInput


async def read_input(
    content: Sequence[UserInput], cwd: str, draw: Callable[[], Boundary]
) -> tuple[Part, ...]:
    return tuple([await _read_part(part, cwd, draw) for part in content])


async def _read_part(part: UserInput, cwd: str, draw: Callable[[], Boundary]) -> Part:
    match part:
        case TextInput():
            return Text(text=part.text)
        case ImageInput():
            if not part.url.startswith(("data:image/", "http://", "https://")):
                raise Refusal("an image's url must be http, https or data:image/...")
            return Image(url=part.url)
        case NamedInput(type="mention"):
            return Text(text=f"\n[{part.name} is at {part.path}]")
        case LocalImageInput() | NamedInput():
            path = os.path.join(cwd, part.path)
            try:
                return await trio.to_thread.run_sync(
                    lambda: _read_file(part, path, draw()), abandon_on_cancel=True
                )
            except OSError as error:
                raise Refusal(f"cannot read {path}: {error.strerror}") from None
        case _:
            assert_never(part)


def _read_file(part: LocalImageInput | NamedInput, path: str, boundary: Boundary) -> Part:
    if isinstance(part, LocalImageInput):
        return load_image(path, boundary)
    text = files.read_text(path, boundary, MAX_FILE_BYTES)
    return Text(text=f'\nFollow this skill:\n<skill path="{path}">\n{text}\n</skill>')
