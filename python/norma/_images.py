"""Images go to the library beside a prompt's JSON, in which each is a part with its index."""

import os
from collections.abc import Mapping
from typing import Any

from norma import _core
from norma._options import as_json


class Prompts:
    """Turns prompts into JSON, and gathers their images."""

    def __init__(self) -> None:
        self.images: list[_core.Image] = []

    def json(self, prompt: object) -> str:
        if isinstance(prompt, list) and prompt and isinstance(prompt[0], Mapping):
            prompt = list(map(self._message, prompt))
        return as_json(prompt)

    def _message(self, message: Any) -> object:
        if not isinstance(message, Mapping):
            return message
        content = message.get("content")
        if (images := message.get("images")) is not None:
            if not isinstance(images, list | tuple):
                raise TypeError(f"a message's images should be a list, not {type(images).__name__}")
            words = content if isinstance(content, list | tuple) else [{"type": "text", "text": content or ""}]
            content = [*({"type": "image", "image": image} for image in images), *words] if images else content
        if isinstance(content, list | tuple):
            content = list(map(self._part, content))
        return {key: value for key, value in {**message, "content": content}.items() if key != "images"}

    def _part(self, part: Any) -> object:
        if not isinstance(part, Mapping) or part.get("type") != "image" or not {"image", "path"} & part.keys():
            return part
        self.images.append(_image(part.get("image", part.get("path"))))
        return {"type": "image", "index": len(self.images) - 1}


def _image(source: Any) -> _core.Image:
    """From a path, a file's bytes, a Pillow image, or an array of height by width by 1, 3 or 4 bytes."""
    if isinstance(source, str | os.PathLike):
        return _core.Image.from_file(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.Image.from_bytes(bytes(source))

    import numpy as np  # It is slow to import.

    if hasattr(source, "getexif"):  # An array of a Pillow image could be indices into a palette, or on its side.
        from PIL import ImageOps

        source = ImageOps.exif_transpose(source).convert("RGBA")
    pixels = np.asarray(source)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
        raise TypeError(
            f"an image should be a path, bytes, or an array of uint8 by row, column and colour, "
            f"not {type(source).__name__} of {pixels.dtype} {pixels.shape}"
        )
    return _core.Image.from_pixels(np.ascontiguousarray(np.atleast_3d(pixels)))
