"""Integer bookkeeping: codes for ids, repeated cells, grouping, and finding a value's level."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

ctypedef fused integer:
    int32_t
    int64_t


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


def has_repeated_cell(
    const int32_t[::1] rows, const int32_t[::1] cols, int64_t n_rows, int64_t n_cols
):
    """Whether any cell occurs twice. Takes one bit for every cell of the matrix."""
    cdef uint64_t[::1] seen = np.zeros(n_rows * n_cols // 64 + 1, np.uint64)
    cdef uint64_t cell, bit, repeats = 0
    cdef Py_ssize_t e
    with nogil:
        for e in range(rows.shape[0]):
            cell = rows[e] * n_cols + cols[e]
            bit = (<uint64_t>1) << (cell & 63)
            repeats |= seen[cell >> 6] & bit
            seen[cell >> 6] |= bit
    return repeats != 0


def count(const int32_t[::1] codes, Py_ssize_t n_groups):
    """np.bincount without its 64-bit copy of the codes."""
    result = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t e
    with nogil:
        for e in range(codes.shape[0]):
            counts[codes[e]] += 1
    return result


def group(const int32_t[::1] codes, Py_ssize_t n_groups):
    """A stable counting sort: group g is order[offsets[g]:offsets[g + 1]]."""
    offsets = np.zeros(n_groups + 1, np.int64)
    np.cumsum(count(codes, n_groups), out=offsets[1:])
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] order = result
    cdef int64_t[::1] cursor = offsets.copy()
    cdef Py_ssize_t e
    with nogil:
        for e in range(codes.shape[0]):
            order[cursor[codes[e]]] = <int32_t>e
            cursor[codes[e]] += 1
    return offsets, result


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
