"""norma on a Ray cluster: `norma.ray.data` for offline jobs, and `norma.ray.serve` for HTTP clients.

Both need the package's `ray` extra. A model is a path that every node has, or "hf:owner/repo", which each downloads.
"""

import os
from pathlib import Path

from norma._command import pull


def locate(model: str | os.PathLike[str]) -> Path:
    """The model's file on this node."""
    name = os.fspath(model)
    return pull(name.removeprefix("hf:"), None, False) if name.startswith("hf:") else Path(name)
