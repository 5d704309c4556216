"""RDMC's step over every cell."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

cdef enum:
    CELLS_PER_THREAD = 100000

# Adding and then subtracting 1.5 * 2^23 rounds a float, and vectorises on every CPU.
cdef extern from *:
    """
    #define DMC_ROUNDER 12582912.0f
    """
    const float ROUNDER "DMC_ROUNDER"


cdef inline float nearest(float value, const float *levels, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t half
    while n > 1:
        half = n // 2
        levels += half * (value - levels[half - 1] > levels[half] - value)
        n -= half
    return levels[0]


def pull_to_levels(
    float[:, ::1] cells,
    float[:, ::1] multipliers,
    const float[::1] row_effects,
    const float[::1] col_effects,
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const float[::1] scores,
    const float[:, ::1] grids,
    const int32_t[::1] uneven_cols,
    const int64_t[:, ::1] uneven_spans,
    const float[::1] levels,
    float scale,
    int n_threads=1,
):
    """Choose each cell's level X for the low-rank ``cells``, and update the multipliers Y.

    ``cells`` becomes ``X + scale * Y``, less the effects. The lines of ``grids`` hold each column's
    lowest level, spacing and number of steps. ``uneven_cols`` have their spans of ``levels``
    instead, and stay real where that is empty.
    """
    cdef Py_ssize_t i, j, e, n_rows = cells.shape[0], n_cols = cells.shape[1]
    n_threads = min(n_threads, 1 + n_rows * n_cols // CELLS_PER_THREAD)
    cdef float[:, :, ::1] scratch = np.empty((n_threads, 2, n_cols + 16), np.float32)
    cdef const float *lowest = &grids[0, 0]
    cdef const float *spacing = &grids[1, 0]
    cdef const float *n_steps = &grids[2, 0]
    cdef const float *col = &col_effects[0]
    cdef float *wanted
    cdef float *chosen
    cdef float *cell
    cdef float *multiplier
    cdef float row, x, zero = 0, inverse = 1 / scale
    for i in prange(n_rows, nogil=True, num_threads=n_threads, schedule="static"):
        wanted, chosen = &scratch[threadid(), 0, 0], &scratch[threadid(), 1, 0]
        cell, multiplier, row = &cells[i, 0], &multipliers[i, 0], row_effects[i]
        for j in range(n_cols):
            wanted[j] = cell[j] + row + col[j] - scale * multiplier[j]
        for e in range(offsets[i], offsets[i + 1]):
            j = cols[e]
            wanted[j] = wanted[j] + min(max(scores[e] - wanted[j], -scale), scale)
        for j in range(n_cols):
            x = min(max((wanted[j] - lowest[j]) / spacing[j], zero), n_steps[j])
            chosen[j] = lowest[j] + spacing[j] * ((x + ROUNDER) - ROUNDER)
        for e in range(uneven_cols.shape[0]):
            j = uneven_cols[e]
            chosen[j] = wanted[j]
            if uneven_spans[e, 1] > uneven_spans[e, 0]:
                chosen[j] = nearest(
                    wanted[j], &levels[uneven_spans[e, 0]], uneven_spans[e, 1] - uneven_spans[e, 0]
                )
        for j in range(n_cols):
            x = chosen[j] - row - col[j]
            multiplier[j] = multiplier[j] + (x - cell[j]) * inverse
            cell[j] = x + scale * multiplier[j]
