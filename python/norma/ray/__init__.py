"""norma on a Ray cluster: `norma.ray.data` for offline jobs, and `norma.ray.serve` for HTTP clients.

Both need the package's `ray` extra. A model is a path that every node has, or "hf:owner/repo", which each downloads.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from norma._command import pull


def locate(model: str | os.PathLike[str]) -> Path:
    """The model's file on this node."""
    name = os.fspath(model)
    return pull(name.removeprefix("hf:"), None, False) if name.startswith("hf:") else Path(name)


def device_for(actor_options: Mapping[str, Any]) -> Literal["cpu", "cuda"]:
    """Never "auto", which could give each worker another share of the layers, and so other bits."""
    return "cuda" if actor_options.get("num_gpus") else "cpu"
