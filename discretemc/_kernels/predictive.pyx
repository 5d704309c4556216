"""The Bayesian ordinal model's predictions for chosen cells."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from .gaussian cimport LANES, density, every, flipped, load, magnitude, pack, store, tail
from .lanes cimport first8, sum_each
from .simd cimport f32x8, load8, splat8, sum8

cdef enum:
    CELLS_PER_THREAD = 5000


cdef inline float scatter(
    const float *left, const float *right, Py_ssize_t n_draws, Py_ssize_t width
) noexcept nogil:
    """The variance of the products of n_draws pairs of factors, a multiple of 8."""
    cdef f32x8 sums[8]
    cdef f32x8 scores, total = splat8(0), squares = splat8(0)
    cdef float origin = 0
    cdef Py_ssize_t group, block, k, at
    for group in range(n_draws >> 3):
        for k in range(8):
            sums[k] = splat8(0)
        for block in range(width >> 3):
            for k in range(8):
                at = (8 * group + k) * width + 8 * block
                sums[k] += load8(left + at) * load8(right + at)
        scores = sum_each(sums)
        if group == 0:
            origin = sum8(scores * first8(1))
        scores -= splat8(origin)
        total += scores
        squares += scores * scores
    return abs(sum8(squares) - sum8(total) * sum8(total) / n_draws) / (n_draws - 1)


def score_variances(
    const float[:, :, ::1] left,
    const float[:, :, ::1] right,
    const int32_t[::1] rows,
    const int32_t[::1] cols,
    int n_threads=1,
):
    """The variance over draws d of left[row, d] @ right[col, d]."""
    result = np.empty(rows.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t e, n = rows.shape[0]
    n_threads = min(n_threads, 1 + n // CELLS_PER_THREAD)
    for e in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        out[e] = scatter(&left[rows[e], 0, 0], &right[cols[e], 0, 0], left.shape[1], left.shape[2])
    return result


cdef inline double blurred(
    const float *cuts, const double *jumps, const double *bends, Py_ssize_t n, double mean,
    float deviation,
) noexcept nogil:
    """What normal noise adds to the mean of a function with those jumps and bends."""
    cdef float beyond[LANES]
    cdef float overshoot[LANES]
    cdef pack distance, mass
    cdef double total = 0
    cdef Py_ssize_t k
    while n > 0:
        distance = (every(mean) - load(cuts)) / every(deviation)
        mass = tail(distance)
        store(beyond, flipped(mass, distance))
        store(overshoot, density(distance) - magnitude(distance) * mass)
        for k in range(min(n, LANES)):
            total += bends[k] * deviation * overshoot[k] - jumps[k] * beyond[k]
        n, cuts, jumps, bends = n - LANES, cuts + LANES, jumps + LANES, bends + LANES
    return total


def expected_values(
    const double[::1] means,
    const double[::1] deviations,
    const int32_t[::1] link_of_cell,
    const int64_t[::1] offsets,
    const float[::1] cuts,
    const double[::1] starts,
    const double[::1] slopes,
    const double[::1] jumps,
    const double[::1] bends,
    int n_threads=1,
):
    """The mean of f(z) for normal z, where each link's f is linear between its cuts.

    From cuts[k] on, f is starts[k] + slopes[k] * (z - cuts[k]); there it rises by jumps[k] and its
    slope by bends[k]. The outer segments run on for ever. `cuts` has 8 spare items at its end.
    """
    result = np.empty(means.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t e, k, first, n_inner, segment, n = means.shape[0]
    n_threads = min(n_threads, 1 + n // CELLS_PER_THREAD)
    for e in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        first = offsets[link_of_cell[e]] + 1
        n_inner = offsets[link_of_cell[e] + 1] - first - 1
        segment = first - 1
        for k in range(first, first + n_inner):
            segment = segment + (<float>means[e] >= cuts[k])
        out[e] = starts[segment] + slopes[segment] * (means[e] - cuts[segment]) + blurred(
            &cuts[first], &jumps[first], &bends[first], n_inner, means[e], deviations[e]
        )
    return result
