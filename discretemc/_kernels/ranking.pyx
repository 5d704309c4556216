"""The largest cells in each row of a low-rank product, without forming the product."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .simd cimport f32x8, load8, splat8, store8

cdef extern from *:
    """
    #include "simd.h"
    DMC_INLINE f32x8 larger8(f32x8 a, f32x8 b) {
    #if defined(__AVX__)
        return _mm256_max_ps(a, b);
    #else
        for (int k = 0; k < 8; k++) a[k] = a[k] > b[k] ? a[k] : b[k];
        return a;
    #endif
    }
    """
    f32x8 larger8(f32x8 a, f32x8 b) nogil

# A tile of four rows by 24 columns fills twelve vector registers.
cdef enum:
    TILE_ROWS = 4
    PANEL = 24
    WORK_PER_THREAD = 4000000
    SCORE_LIMIT = 2
    HALVINGS = 24
    MOST_COUNTED = 256
    LAST_CODE = 0x7FFFFFFF


cdef void score_tile(
    const float *left, const float *panels, Py_ssize_t rank, Py_ssize_t width, float *scores
) noexcept nogil:
    """Four rows of the product, each ``width`` long."""
    cdef f32x8 sums[TILE_ROWS * 3]
    cdef f32x8 a, b, c, factor
    cdef Py_ssize_t panel, i, k
    for panel in range(width // PANEL):
        for i in range(TILE_ROWS * 3):
            sums[i] = splat8(0)
        for k in range(rank):
            a, b, c = load8(panels), load8(panels + 8), load8(panels + 16)
            panels += PANEL
            for i in range(TILE_ROWS):
                factor = splat8(left[i * rank + k])
                sums[3 * i] += factor * a
                sums[3 * i + 1] += factor * b
                sums[3 * i + 2] += factor * c
        for i in range(TILE_ROWS):
            for k in range(3):
                store8(scores + i * width + panel * PANEL + 8 * k, sums[3 * i + k])


cdef float cutoff(const float *scores, Py_ssize_t size, Py_ssize_t n) noexcept nogil:
    """A value that n of the scores reach and few more do, by bisection on vectorised counts."""
    cdef float low = -SCORE_LIMIT, high = SCORE_LIMIT, middle
    cdef Py_ssize_t j
    cdef int count
    for _ in range(HALVINGS):
        middle, count = (low + high) / 2, 0
        for j in range(size):
            count += scores[j] >= middle
        if n <= count <= n + n // 4:
            return middle
        low, high = (middle if count > n else low), (high if count > n else middle)
    return low


cdef Py_ssize_t shortlist(
    const float *scores, Py_ssize_t width, Py_ssize_t n, float *maxima, int32_t *cols
) noexcept nogil:
    """Write a few columns among which are the n best, and return how many.

    The scores are folded into lanes. If n lanes reach a bar, no score below it can be wanted.
    """
    cdef Py_ssize_t n_lanes = min(width, (6 * n + 31) // 32 * 32), j, lane, size = 0, n_open = 0
    cdef int32_t *open_lanes = cols + width + 1
    cdef f32x8 best
    for lane in range(n_lanes // 8):
        best, j = load8(scores + 8 * lane), 8 * lane + n_lanes
        while j < width:
            best, j = larger8(best, load8(scores + j)), j + n_lanes
        store8(maxima + 8 * lane, best)
    cdef float bar = cutoff(maxima, n_lanes, n)
    for lane in range(n_lanes):
        open_lanes[n_open] = <int32_t>lane
        n_open += maxima[lane] >= bar
    for lane in range(n_open):
        j = open_lanes[lane]
        while j < width:
            cols[size] = <int32_t>j
            size += scores[j] >= bar
            j += n_lanes
    return size


cdef inline int64_t key_of(float score, int32_t col) noexcept nogil:
    """An integer that orders cells by score, and equal scores by earlier column."""
    cdef int32_t bits
    memcpy(&bits, &score, 4)
    bits ^= (bits >> 31) & LAST_CODE
    return bits * (<int64_t>1 << 32) + (LAST_CODE - col)


cdef int descending(const void *a, const void *b) noexcept nogil:
    cdef int64_t first = (<const int64_t *>a)[0], second = (<const int64_t *>b)[0]
    return (first < second) - (first > second)


cdef void pick(
    const float *scores, const int32_t *cols, Py_ssize_t size, Py_ssize_t n,
    int64_t *keys, int32_t *picks,
) noexcept nogil:
    """The n best of those columns, best first."""
    cdef Py_ssize_t i, j, place
    for i in range(size):
        keys[i] = key_of(scores[cols[i]], cols[i])
    if size > MOST_COUNTED:
        qsort(keys, size, sizeof(int64_t), descending)
        for i in range(min(n, size)):
            picks[i] = LAST_CODE - <int32_t>(keys[i] & LAST_CODE)
        return
    for i in range(size):  # counting has no branch to mispredict
        place = 0
        for j in range(size):
            place += keys[j] > keys[i]
        if place < n:
            picks[place] = cols[i]


def top(
    const float[:, ::1] left,
    right,
    const int32_t[::1] lines,
    const int64_t[::1] offsets,
    const int32_t[::1] excluded,
    Py_ssize_t n,
    int n_threads=1,
):
    """The n best columns in each row of ``left @ right.T``, best first, padded with -1.

    Products must lie within +-1. Row i may not have the columns that ``offsets`` gives line
    ``lines[i]`` in ``excluded``. A tie goes to the earlier column.
    """
    cdef Py_ssize_t n_rows = left.shape[0], rank = left.shape[1], n_cols = len(right)
    result = np.full((n_rows, n), -1, np.int32)
    if result.size == 0 or n_cols == 0:
        return result
    cdef Py_ssize_t width = (n_cols + PANEL - 1) // PANEL * PANEL
    padded = np.zeros((width, rank), np.float32)
    padded[:n_cols] = right
    cdef const float[:, :, ::1] panels = padded.reshape(-1, PANEL, rank).transpose(0, 2, 1).copy()
    cdef const float[:, ::1] tiles = np.pad(left, ((0, -n_rows & (TILE_ROWS - 1)), (0, 0)))
    n_threads = min(n_threads, 1 + n_rows * n_cols * rank // WORK_PER_THREAD)
    cdef float[:, :, ::1] scores = np.empty((n_threads, TILE_ROWS + 1, width), np.float32)
    cdef int32_t[:, ::1] cols = np.empty((n_threads, 2 * width + 2), np.int32), out = result
    cdef int64_t[:, ::1] keys = np.empty((n_threads, width), np.int64)
    cdef Py_ssize_t tile, i, e, own, size
    cdef float *row
    for tile in prange(
        tiles.shape[0] // TILE_ROWS, nogil=True, num_threads=n_threads, schedule="guided"
    ):
        own = threadid()
        score_tile(&tiles[tile * TILE_ROWS, 0], &panels[0, 0, 0], rank, width, &scores[own, 0, 0])
        for i in range(tile * TILE_ROWS, min((tile + 1) * TILE_ROWS, n_rows)):
            row = &scores[own, i % TILE_ROWS, 0]
            for e in range(n_cols, width):
                row[e] = -INFINITY
            for e in range(offsets[lines[i]], offsets[lines[i] + 1]):
                row[excluded[e]] = -INFINITY
            size = shortlist(row, width, n, &scores[own, TILE_ROWS, 0], &cols[own, 0])
            pick(row, &cols[own, 0], size, n, &keys[own, 0], &out[i, 0])
    return result
