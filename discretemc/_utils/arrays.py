"""Names for the array types that pass between layers, and helpers to make them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]
Codes = NDArray[np.int32]
Offsets = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]
Words = NDArray[np.uint32]
Bools = NDArray[np.bool_]


CACHE_LINE = 64
LARGEST_EXACT_FLOAT = 2**53


def frozen[Array: NDArray[Any]](array: Array) -> Array:
    """Mark an array that we own as read-only, so that models can share it."""
    array.flags.writeable = False
    return array


def aligned_zeros(*shape: int) -> Singles:
    """Float32 zeros that start on a cache line."""
    size = math.prod(shape)
    buffer = np.zeros(size + CACHE_LINE // 4, np.float32)
    start = -buffer.ctypes.data % CACHE_LINE // 4
    return buffer[start : start + size].reshape(shape)


def slices(size: int, step: int) -> list[slice]:
    """Consecutive slices of at most ``step`` items, which cover ``range(size)``."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def first_positions(codes: Integers) -> Integers:
    """Where each code first occurs, for codes that are numbered in order of appearance."""
    highest = np.maximum.accumulate(codes)
    return highest.searchsorted(np.arange(highest[-1] + 1 if len(codes) else 0))
