"""Rows that repeat another row's values, scored as in record linkage (Fellegi and Sunter 1969)."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport exp, isnan, log
from libc.stdint cimport int32_t

from discretemc._kernels.simd cimport f32x8, load8, splat8, store8, sum8


cdef extern from "comparing.h" nogil:
    f32x8 if_equal(f32x8 a, f32x8 b, f32x8 v)
    f32x8 if_above(f32x8 a, f32x8 b, f32x8 v)


cdef struct Pool:
    const float *columns
    Py_ssize_t n_cols
    Py_ssize_t size
    float penalty
    float least


cdef void score_pool(
    const Pool *pool, const float *row, const float *rewards, float *scores
) noexcept nogil:
    cdef f32x8 x, own, reward, penalty = splat8(pool.penalty)
    cdef const float *column
    cdef Py_ssize_t col, k, size = pool.size
    for k in range(size):
        scores[k] = 0
    for col in range(pool.n_cols):
        if isnan(row[col]):
            continue
        column = pool.columns + col * size
        own, reward = splat8(row[col]), splat8(rewards[col] + pool.penalty)
        for k in range(size // 8):
            x = load8(column + 8 * k)
            x = if_equal(x, own, reward) - if_equal(x, x, penalty)
            store8(scores + 8 * k, load8(scores + 8 * k) + x)


cdef void weigh_donors(
    const Pool *pool, const float *row, const float *rewards, int itself, float *scores,
    int32_t *near, float *means, float *evidence,
) noexcept nogil:
    cdef Py_ssize_t col, block, first, k, n_near = 0
    cdef double weight, total, weighted, top
    cdef float x, score, lowest = pool.least - pool.penalty
    score_pool(pool, row, rewards, scores)
    for block in range(pool.size // 8):
        first = 8 * block
        if sum8(if_above(load8(scores + first), splat8(lowest), splat8(1))):
            for k in range(first, first + 8):
                near[n_near] = k
                n_near += (scores[k] > lowest) & (k != itself)
    for col in range(pool.n_cols):
        total = weighted = top = 0
        for k in range(n_near):
            x, score = pool.columns[col * pool.size + near[k]], scores[near[k]]
            if not isnan(row[col]):  # the cell itself is no evidence
                score -= rewards[col] if x == row[col] else -pool.penalty
            if isnan(x) or score <= pool.least:
                continue
            weight = exp(min(score, 600))
            total += weight
            weighted += weight * x
            top = max(top, weight)
        if total > 0:
            means[col], evidence[col] = weighted / total, log(top)


def match(
    const float[:, ::1] rows,
    const float[:, ::1] rewards,
    const int32_t[::1] places,
    const float[:, ::1] columns,
    float penalty,
    float least,
    int n_threads=1,
):
    """For every cell: its donors' mean value, and the best donor's score, or zeros.

    ``columns`` is the pool, transposed, with a multiple of eight rows. A pool row's score for a
    cell adds the reward of each other cell that it repeats, and takes off ``penalty`` for each
    that differs. It is a donor if that is above ``least``, and its weight is the exponential.
    ``places`` gives each row's own place in the pool, which is passed over, or -1.
    """
    cdef Pool pool = Pool(&columns[0, 0], columns.shape[0], columns.shape[1], penalty, least)
    cdef float[:, :, ::1] out = np.zeros((2, rows.shape[0], pool.n_cols), np.float32)
    cdef float[:, ::1] scores = np.empty((n_threads, pool.size), np.float32)
    cdef int32_t[:, ::1] near = np.empty((n_threads, pool.size), np.int32)
    cdef Py_ssize_t i
    for i in prange(
        rows.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=64
    ):
        weigh_donors(
            &pool, &rows[i, 0], &rewards[i, 0], places[i], &scores[threadid(), 0],
            &near[threadid(), 0], &out[0, i, 0], &out[1, i, 0],
        )
    return np.asarray(out)
