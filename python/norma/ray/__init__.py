"""norma on a Ray cluster: `norma.ray.data` for offline jobs, and `norma.ray.serve` for HTTP clients.

Both need the package's `ray` extra. A model is a path that every node has, or "hf:owner/repo", which each downloads.
A cluster that starts after this is imported asks no metadata address and reports no usage.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from norma._command import pull
from norma.ray import _quiet

# On import, because Ray starts a cluster by itself at the first call that needs one.
_quiet.install()


def locate(model: str | os.PathLike[str]) -> Path:
    """The model's file on this node."""
    name = os.fspath(model)
    if not name.startswith("hf:"):
        return Path(name)
    repository = name if name.startswith("hf://") else name.removeprefix("hf:")
    return pull(repository, None, False, with_tower=False, with_head=False).model


def device_for(actor_options: Mapping[str, Any]) -> Literal["cpu", "cuda"]:
    """Never "auto", which could give each worker another share of the layers, and so other bits."""
    return "cuda" if actor_options.get("num_gpus") else "cpu"
