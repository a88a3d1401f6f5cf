"""A tool's result, cut to size: once for the model, and once for clients and the history."""

import base64
import contextlib
import re

from treadle.text import codec
from treadle.text.excerpt import shortened
from treadle.text.lenient import Object, obj, objects, parse, text
from treadle.tools.images import as_image
from treadle_core.values.entries import Image, Part, Text, text_of
from treadle_core.values.items import Json

MAX_TEXT_BYTES = 48 * 2**10
MAX_IMAGES_BYTES = 5 * 2**20  # all of one result's together, in base64
MAX_ITEM_BYTES = 256 * 2**10

_MEDIA = re.compile(r"image/(?!svg)|audio/|video/|application/pdf")


def for_model(result: Object) -> tuple[Part, ...]:
    """One text, and then the images."""
    texts: list[str] = []
    images: list[Image] = []
    for block in objects(result["content"]):
        part = _part(obj(block.get("resource", block)), MAX_IMAGES_BYTES - _size(images))
        if isinstance(part, Image):
            images.append(part)
        else:
            texts.append(part)
    if (data := result.get("structuredContent")) is not None and not _repeats(data, texts):
        texts.append(codec.dumps(data))
    if images and not texts:
        return tuple(images)
    joined = shortened("\n".join(texts), MAX_TEXT_BYTES) or "The result is empty."
    return (Text(text=joined), *images)


def for_item(result: Object, seen_by_model: tuple[Part, ...]) -> Json:
    whole = {key: result.get(key) for key in ("content", "structuredContent", "_meta")}
    if (size := len(codec.dumps(whole))) <= MAX_ITEM_BYTES:
        return whole
    note = f"[The result had {size:,} bytes. Only the text that the model got is kept here.]"
    return {"content": [{"type": "text", "text": f"{note}\n{text_of(seen_by_model)}"}]}


def _part(block: Object, room_bytes: int) -> str | Image:
    if "text" in block:
        return str(block["text"])
    if not isinstance(encoded := block.get("data", block.get("blob")), str):
        return codec.dumps(block)  # a link
    kind = text(block.get("mimeType")) or "binary data"
    if "blob" in block and (content := _as_text(encoded, kind)) is not None:
        return content
    if len(encoded) > room_bytes:
        return f"[{kind} left out: it is too large]"
    with contextlib.suppress(ValueError):
        if image := as_image(base64.b64decode(encoded)):
            return image
    return f"[{kind} left out: it is not a PNG, JPEG, GIF or WebP image]"


def _as_text(encoded: str, kind: str) -> str | None:
    """Servers send text as a blob under many types, and under none, so the content decides."""
    if not _MEDIA.match(kind):
        with contextlib.suppress(ValueError):
            if "\0" not in (content := base64.b64decode(encoded).decode("utf-8-sig")):
                return content
    return None


def _size(images: list[Image]) -> int:
    return sum(len(image.url) for image in images)


def _repeats(data: Json, texts: list[str]) -> bool:
    """Most servers send their structured content as text too, some wrapped in `result`."""
    values = [each if (value := parse(each)) is None else value for each in texts]
    forms = [*values, *texts, values]
    return bool(texts) and any(data in (form, {"result": form}) for form in forms)
