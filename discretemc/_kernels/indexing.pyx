"""Bookkeeping on entries: codes for ids, repeated cells, groups, levels and column sums."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .simd cimport mix64

ctypedef fused integer:
    int32_t
    int64_t

cdef enum:
    FEW_LEVELS = 24
    BATCH = 512
    CACHED_BITS = 1 << 26


def mark_ids(const integer[::1] ids, int64_t lowest, Py_ssize_t span):
    """Which of lowest .. lowest + span - 1 occur. Every id must be in that range."""
    marks = np.zeros(span, np.uint8)
    cdef uint8_t[::1] marked = marks
    cdef Py_ssize_t e
    with nogil:
        for e in range(ids.shape[0]):
            marked[ids[e] - lowest] = 1
    return marks.view(np.bool_)


def look_up(const integer[::1] ids, int64_t lowest, const int32_t[::1] table):
    """table[id - lowest], or -1 for an id outside the table."""
    result = np.empty(ids.shape[0], np.int32)
    cdef int32_t[::1] codes = result
    cdef Py_ssize_t e
    cdef uint64_t slot
    with nogil:
        for e in range(ids.shape[0]):
            slot = <uint64_t>ids[e] - <uint64_t>lowest
            codes[e] = table[slot] if slot < <uint64_t>table.shape[0] else -1
    return result


cdef inline uint64_t flip(uint64_t *bits, uint64_t cell) noexcept nogil:
    """Flip a cell's bit. Returns zero unless it was set."""
    cdef uint64_t bit = (<uint64_t>1) << (cell & 63)
    bits[cell >> 6] ^= bit
    return ~bits[cell >> 6] & bit


def has_repeated_cell(
    const int32_t[::1] rows, const int32_t[::1] cols, int64_t n_rows, int64_t n_cols
):
    """Whether any cell occurs twice, by a bitmap over as many rows at a time as suit the cache."""
    cdef int shift = max(int(CACHED_BITS // max(n_cols, 1)).bit_length() - 1, 0)
    cdef Py_ssize_t e, band, n = rows.shape[0], n_bands = (n_rows >> shift) + 1
    cdef uint64_t[::1] bits = np.zeros(min(n_rows, 1 << shift) * n_cols // 64 + 1, np.uint64)
    cdef uint64_t repeats = 0
    if n_bands == 1:
        with nogil:
            for e in range(n):
                repeats |= flip(&bits[0], rows[e] * n_cols + cols[e])
        return repeats != 0
    cdef int64_t[::1] cursor = np.zeros(n_bands + 2, np.int64)
    cdef uint32_t[::1] cells = np.empty(n, np.uint32)
    with nogil:
        for e in range(n):
            cursor[(rows[e] >> shift) + 2] += 1
        for band in range(n_bands):
            cursor[band + 2] += cursor[band + 1]
        for e in range(n):
            band = rows[e] >> shift
            cells[cursor[band + 1]] = <uint32_t>((rows[e] - (band << shift)) * n_cols + cols[e])
            cursor[band + 1] += 1
        for band in range(n_bands):
            for e in range(cursor[band], cursor[band + 1]):
                repeats |= flip(&bits[0], cells[e])
            for e in range(cursor[band], cursor[band + 1]):
                bits[cells[e] >> 6] = 0
    return repeats != 0


def entries_of(
    const int32_t[::1] rows, const int32_t[::1] cols, wanted_rows, wanted_cols
):
    """The positions of the entries that lie in a wanted row or a wanted column."""
    cdef const uint8_t[::1] by_row = wanted_rows.view(np.uint8), by_col = wanted_cols.view(np.uint8)
    result = np.empty(rows.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t e, n = 0
    with nogil:
        for e in range(rows.shape[0]):
            found[n] = <int32_t>e
            n += by_row[rows[e]] | by_col[cols[e]]
    return result[:n]


def sample(const int32_t[::1] codes, const double[::1] rates):
    """The positions of a fixed random sample, which takes each entry at its group's rate."""
    cdef const int64_t[::1] limits = (np.minimum(rates, 1) * 2.0**32).astype(np.int64)
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t e, n = 0
    with nogil:
        for e in range(codes.shape[0]):
            found[n] = <int32_t>e
            n += <int64_t>(mix64(e) >> 32) < limits[codes[e]]
    return result[:n]


def count(const int32_t[::1] codes, Py_ssize_t n_groups):
    """np.bincount without its 64-bit copy of the codes."""
    result = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t e
    with nogil:
        for e in range(codes.shape[0]):
            counts[codes[e]] += 1
    return result


def group(const int32_t[::1] codes, Py_ssize_t n_groups, const int32_t[::1] items=None):
    """A stable counting sort: group g is order[offsets[g]:offsets[g + 1]].

    With `items` it gives items[order], without the cache misses of looking them up.
    """
    cdef bint has_items = items is not None
    offsets = np.zeros(n_groups + 1, np.int64)
    np.cumsum(count(codes, n_groups), out=offsets[1:])
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] order = result
    cdef int64_t[::1] cursor = offsets.copy()
    cdef Py_ssize_t e
    with nogil:
        for e in range(codes.shape[0]):
            order[cursor[codes[e]]] = items[e] if has_items else <int32_t>e
            cursor[codes[e]] += 1
    return offsets, result


cdef void count_bounds_below(
    const double *values, Py_ssize_t n, const double *bounds, Py_ssize_t n_bounds, int32_t *found
) noexcept nogil:
    """On one short scale, comparing with every bound in vectors beats a search."""
    cdef double passed[BATCH]
    cdef Py_ssize_t batch, start, e, bound, size
    for batch in range((n + BATCH - 1) // BATCH):
        start = batch * BATCH
        size = min(n - start, BATCH)
        for e in range(size):
            passed[e] = 0
        for bound in range(n_bounds):
            for e in range(size):
                passed[e] += 1.0 if values[start + e] > bounds[bound] else 0.0
        for e in range(size):
            found[start + e] = <int32_t>passed[e]


def locate(
    const double[::1] values,
    const int32_t[::1] cols,
    const int32_t[::1] scale_of_col,
    const int64_t[::1] offsets,
    const double[::1] upper_bounds,
):
    """The first level of each value's scale whose upper bound is not below the value.

    A scale with no levels gives -1. Column -1 uses the last item of scale_of_col.
    """
    result = np.empty(values.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t e, scale, first, size, half
    cdef double value
    if offsets.shape[0] == 2 and 0 < upper_bounds.shape[0] <= FEW_LEVELS and values.shape[0]:
        with nogil:
            count_bounds_below(
                &values[0], values.shape[0], &upper_bounds[0], upper_bounds.shape[0] - 1, &found[0]
            )
        return result
    with nogil:
        for e in range(values.shape[0]):
            scale = scale_of_col[cols[e] if cols[e] >= 0 else scale_of_col.shape[0] - 1]
            first = offsets[scale]
            size = offsets[scale + 1] - first
            value = values[e]
            while size > 1:
                half = size >> 1
                first += half * (value > upper_bounds[first + half - 1])
                size -= half
            found[e] = <int32_t>first if size else -1
    return result


def moments(
    const double[::1] values, const int32_t[::1] cols, const double[::1] center,
    const double[::1] unit,
):
    """For each column, of x = (value - center) * unit: the sum, the sum of squares, the peak."""
    result = np.zeros((center.shape[0], 3))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t e, col
    cdef double x
    with nogil:
        for e in range(values.shape[0]):
            col = cols[e]
            x = (values[e] - center[col]) * unit[col]
            sums[col, 0] += x
            sums[col, 1] += x * x
            sums[col, 2] = max(sums[col, 2], fabs(x))
    return result
