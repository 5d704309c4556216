"""The largest cells in each row of a low-rank product, without forming the product."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, expf, fabsf
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .simd cimport f32x8, load8, splat8, store8, sum8

cdef extern from *:
    """
    #include "simd.h"
    DMC_INLINE uint64_t reaching8(f32x8 scores, f32x8 bar) {
    #if defined(__AVX__)
        return _mm256_movemask_ps(_mm256_cmp_ps(scores, bar, _CMP_GE_OQ));
    #else
        uint64_t bits = 0;
        for (int k = 0; k < 8; k++) bits |= (uint64_t)(scores[k] >= bar[k]) << k;
        return bits;
    #endif
    }
    """
    uint64_t reaching8(f32x8 scores, f32x8 bar) nogil
    int lowest_bit "__builtin_ctzll"(uint64_t bits) nogil

# A tile of four rows by 24 columns fills twelve vector registers.
cdef enum:
    TILE_ROWS = 4
    PANEL = 24
    CHUNK = 48
    WORK_PER_THREAD = 4000000
    LAST_CODE = 0x7FFFFFFF

cdef struct Problem:
    const float *panels
    const float *reach
    const int32_t *cols
    const float *liking
    Py_ssize_t rank, liking_rank, n_cols, n


def pack(right):
    """``panels, reach``: the columns' factors as ``top`` reads them, and the length of the longest
    from each chunk on. Columns in order of falling length let it stop soonest."""
    n_cols, rank = right.shape
    n_whole = n_cols // PANEL
    panels = np.zeros(((n_cols + CHUNK - 1) // CHUNK * (CHUNK // PANEL), rank, PANEL), np.float32)
    panels[:n_whole] = right[: n_whole * PANEL].reshape(n_whole, PANEL, rank).transpose(0, 2, 1)
    panels[n_whole : n_whole + 1, :, : n_cols % PANEL] = right[n_whole * PANEL :].T
    squares = np.einsum("pkj,pkj->pj", panels, panels).reshape(-1, CHUNK).max(axis=1)
    return panels, np.sqrt(np.maximum.accumulate(squares[::-1])[::-1])


cdef inline void score_chunk(
    const float *left, const float *panels, Py_ssize_t rank, float *scores
) noexcept nogil:
    """Four rows of the product, each a chunk long."""
    cdef f32x8 sums[TILE_ROWS * 3]
    cdef f32x8 a, b, c, factor
    cdef Py_ssize_t panel, i, k
    for panel in range(CHUNK // PANEL):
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
                store8(scores + i * CHUNK + panel * PANEL + 8 * k, sums[3 * i + k])


cdef inline float dot(const float *a, const float *b, Py_ssize_t size) noexcept nogil:
    cdef f32x8 sums = splat8(0)
    cdef float rest = 0
    cdef Py_ssize_t k
    for k in range(size // 8):
        sums += load8(a + 8 * k) * load8(b + 8 * k)
    for k in range(size // 8 * 8, size):
        rest += a[k] * b[k]
    return sum8(sums) + rest


cdef inline int64_t key_of(float score, int32_t col) noexcept nogil:
    """An integer that orders cells by score, and equal scores by earlier column."""
    cdef int32_t bits
    memcpy(&bits, &score, 4)
    bits ^= (bits >> 31) & LAST_CODE
    return bits * (<int64_t>1 << 32) + (LAST_CODE - col)


cdef inline float score_of(int64_t key) noexcept nogil:
    cdef int32_t bits = <int32_t>(key >> 32)
    cdef float score
    bits ^= (bits >> 31) & LAST_CODE
    memcpy(&score, &bits, 4)
    return -INFINITY if key == INT64_MIN else score


cdef inline void replace_least(int64_t *heap, Py_ssize_t n, int64_t key) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < n:
        child += heap[min(child + 1, n - 1)] < heap[child]
        if heap[child] > key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key


cdef inline void keep_best(
    const Problem *p, Py_ssize_t start, const float *products, const float *taste,
    const uint8_t *is_seen, int64_t *heap,
) noexcept nogil:
    """Offer one row's chunk to its heap. Liking only lowers a score, so few cells need theirs."""
    cdef int32_t cols[CHUNK]
    cdef float scores[CHUNK]
    cdef float log_odds[CHUNK]
    cdef f32x8 bar = splat8(score_of(heap[0]))
    cdef uint64_t reaching = 0
    cdef Py_ssize_t j, size = 0
    for j in range(CHUNK // 8):
        reaching |= reaching8(load8(products + 8 * j), bar) << (8 * j)
    reaching &= (<uint64_t>1 << min(p.n_cols - start, <Py_ssize_t>CHUNK)) - 1
    while reaching:
        j = lowest_bit(reaching)
        reaching &= reaching - 1
        cols[size], scores[size] = p.cols[start + j], products[j]
        size += not is_seen[cols[size] * <Py_ssize_t>TILE_ROWS]
    if p.liking_rank:
        for j in range(size):
            log_odds[j] = dot(taste, p.liking + cols[j] * p.liking_rank, p.liking_rank)
        for j in range(size):
            if scores[j] > 0:
                scores[j] /= 1 + expf(-log_odds[j])
            else:
                scores[j] -= fabsf(scores[j]) / (1 + expf(log_odds[j]))
    for j in range(size):
        if key_of(scores[j], cols[j]) > heap[0]:
            replace_least(heap, p.n, key_of(scores[j], cols[j]))


cdef void rank_tile(
    const Problem *p, const float *left, const float *lengths, const float *tastes,
    Py_ssize_t n_rows, const uint8_t *is_seen, int64_t *heaps,
) noexcept nogil:
    cdef float products[TILE_ROWS * CHUNK]
    cdef Py_ssize_t i, chunk
    cdef bint may_improve
    for chunk in range((p.n_cols + CHUNK - 1) // CHUNK):
        may_improve = False
        for i in range(n_rows):  # no product exceeds that of the lengths
            may_improve |= lengths[i] * p.reach[chunk] >= score_of(heaps[i * p.n])
        if not may_improve:
            return
        score_chunk(left, p.panels + chunk * CHUNK * p.rank, p.rank, products)
        for i in range(n_rows):
            keep_best(
                p, chunk * CHUNK, products + i * CHUNK, tastes + i * p.liking_rank,
                is_seen + i, heaps + i * p.n,
            )


def top(
    const float[:, ::1] left,
    const float[:, :, ::1] panels,
    const float[::1] reach,
    const int32_t[::1] cols,
    const int32_t[::1] lines,
    const int64_t[::1] offsets,
    const int32_t[::1] excluded,
    Py_ssize_t n_codes,
    Py_ssize_t n,
    liking=None,
    int n_threads=1,
):
    """The n best columns of each row and their scores, best first, padded with -1 and -inf.

    A score is the product of ``left`` and the packed factors of ``cols``, which are codes below
    ``n_codes``. ``liking`` is a pair of factors, by row and by code, whose products are log-odds:
    a score then loses the share of its size that is the chance against. Row i may not have the
    codes that ``offsets`` gives line ``lines[i]`` in ``excluded``. A tie goes to the lower code.
    """
    cdef Py_ssize_t n_rows = left.shape[0], rank = left.shape[1]
    picks, scores = np.full((n_rows, n), -1, np.int32), np.full((n_rows, n), -np.inf)
    if n_rows == 0 or n == 0 or cols.shape[0] == 0:
        return picks, scores
    cdef const float[:, ::1] tastes = left, liking_right
    cdef Problem p = Problem(&panels[0, 0, 0], &reach[0], &cols[0], NULL, rank, 0, len(cols), n)
    if liking is not None:
        tastes, liking_right = liking
        p.liking, p.liking_rank = &liking_right[0, 0], tastes.shape[1]
    padded = np.zeros((n_rows + TILE_ROWS - 1, rank), np.float32)
    padded[:n_rows] = left
    cdef const float[:, ::1] tiles = padded
    # A little long, for the rounding of the products.
    cdef const float[::1] lengths = np.sqrt(np.einsum("ik,ik->i", padded, padded) * 1.001)
    n_threads = min(n_threads, 1 + n_rows * p.n_cols * rank // WORK_PER_THREAD)
    cdef uint8_t[:, :, ::1] is_seen = np.zeros((n_threads, n_codes, TILE_ROWS), np.uint8)
    keys = np.full((n_rows, n), INT64_MIN, np.int64)
    cdef int64_t[:, ::1] heaps = keys
    cdef Py_ssize_t first, size, i, j, e, own
    for first in prange(0, n_rows, TILE_ROWS, nogil=True, num_threads=n_threads, schedule="guided"):
        own, size = threadid(), min(<Py_ssize_t>TILE_ROWS, n_rows - first)
        for i in range(size):
            for e in range(offsets[lines[first + i]], offsets[lines[first + i] + 1]):
                is_seen[own, excluded[e], i] = True
        rank_tile(
            &p, &tiles[first, 0], &lengths[first], &tastes[first, 0], size,
            &is_seen[own, 0, 0], &heaps[first, 0],
        )
        for i in range(size):
            for e in range(offsets[lines[first + i]], offsets[lines[first + i] + 1]):
                is_seen[own, excluded[e], i] = False
    keys.sort(axis=1)
    cdef int32_t[:, ::1] best_cols = picks
    cdef double[:, ::1] best_scores = scores
    for i in range(n_rows):
        for j in range(n):
            if heaps[i, j] != INT64_MIN:
                best_cols[i, n - 1 - j] = LAST_CODE - <int32_t>(heaps[i, j] & LAST_CODE)
                best_scores[i, n - 1 - j] = score_of(heaps[i, j])
    return picks, scores
