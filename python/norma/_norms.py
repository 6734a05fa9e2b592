"""The engine's own norm kernels, over the last axis of an array."""

from __future__ import annotations

from typing import TYPE_CHECKING

from norma import _core

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    eps: float = 1e-5,
    *,
    bias: ArrayLike | None = None,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """x / sqrt(mean(x²) + eps) * weight + bias, in float32. `out` may be `x`."""
    return _normalize(False, x, weight, bias, eps, out)


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
    *,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, in float32. `out` may be `x`."""
    return _normalize(True, x, weight, bias, eps, out)


def _normalize(
    centres: bool,
    x: ArrayLike,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    eps: float,
    out: NDArray[np.float32] | None,
) -> NDArray[np.float32]:
    import numpy as np

    def floats(values: ArrayLike) -> NDArray[np.float32]:
        return np.require(
            np.asarray(values).astype(np.float32, casting="same_kind", copy=False), requirements=("C", "A")
        )

    def parameter(name: str, values: ArrayLike | None) -> NDArray[np.float32]:
        array = floats([] if values is None else values)
        if values is not None and (array.ndim == 0 or array.shape != rows.shape[-array.ndim :]):
            raise _core.Error(f"'{name}' has the shape {array.shape}, which does not end that of 'x', {rows.shape}")
        return array

    rows = floats(x)
    if out is None:
        out = np.empty_like(rows)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"'out' should be a NumPy array, not {type(out).__name__}")
    elif out.shape != rows.shape or out.dtype != np.float32 or not out.flags["CARRAY"]:
        raise _core.Error(f"'out' should be a contiguous, writable float32 array of the shape {rows.shape}")
    _core.normalize(centres, eps, parameter("weight", weight), parameter("bias", bias), rows, out)
    return out
