"""Changes (dU, dV) of a product U V' that leave its observed cells as they are.

Arithmetic is exact, modulo a prime, so that "is zero" needs no tolerance. Rows and columns are
the nodes of one graph. Each has a line of `factors`, and a line of `motion` that is its change.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint64_t

cdef extern from * nogil:
    """
    #include <stdint.h>
    #define DMC_PRIME ((UINT64_C(1) << 61) - 1)
    static inline uint64_t residue(unsigned __int128 wide) {
        uint64_t folded = ((uint64_t)wide & DMC_PRIME) + ((uint64_t)(wide >> 61) & DMC_PRIME)
            + (uint64_t)(wide >> 122);
        folded = (folded & DMC_PRIME) + (folded >> 61);
        return folded >= DMC_PRIME ? folded - DMC_PRIME : folded;
    }
    static inline uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) {
        return residue((unsigned __int128)a * b + c);
    }
    /* 128 bits hold the sum of 63 products and a residue, so few reductions are needed. */
    static inline uint64_t dot(const uint64_t *a, const uint64_t *b, Py_ssize_t n) {
        uint64_t total = 0;
        for (Py_ssize_t start = 0; start < n; start += 63) {
            unsigned __int128 wide = total;
            Py_ssize_t stop = start + 63 < n ? start + 63 : n;
            for (Py_ssize_t k = start; k < stop; k++) wide += (unsigned __int128)a[k] * b[k];
            total = residue(wide);
        }
        return total;
    }
    """
    const uint64_t DMC_PRIME
    uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)
    uint64_t dot(const uint64_t *a, const uint64_t *b, Py_ssize_t n)

PRIME = DMC_PRIME


cdef inline uint64_t minus(uint64_t a, uint64_t b) noexcept nogil:
    return a - b if a >= b else a + DMC_PRIME - b


cdef inline void add_multiple(
    uint64_t *to, uint64_t factor, const uint64_t *line, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        to[k] = multiply_add(factor, line[k], to[k])


cdef inline uint64_t reciprocal(uint64_t x) noexcept nogil:
    cdef uint64_t result = 1, power = DMC_PRIME - 2
    while power:
        if power & 1:
            result = multiply_add(result, x, 0)
        x, power = multiply_add(x, x, 0), power >> 1
    return result


cdef void invert(uint64_t *square, Py_ssize_t n) noexcept nogil:
    """Gauss-Jordan in place. The numbers are random, so no pivot is zero."""
    cdef Py_ssize_t a, b
    cdef uint64_t factor
    for a in range(n):
        factor, square[a * n + a] = reciprocal(square[a * n + a]), 1
        for b in range(n):
            square[a * n + b] = multiply_add(square[a * n + b], factor, 0)
        for b in range(n):
            if b != a:
                factor, square[b * n + a] = DMC_PRIME - square[b * n + a], 0
                add_multiple(square + b * n, factor, square + a * n, n)


def add_combination(uint64_t[::1] total, const uint64_t[::1] weights, const uint64_t[:, ::1] lines):
    """total += weights @ lines."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(lines.shape[0]):
            add_multiple(&total[0], weights[k], &lines[k, 0], total.shape[0])


def invert_each(uint64_t[:, :, ::1] squares, int n_threads):
    cdef Py_ssize_t k
    for k in prange(squares.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        invert(&squares[k, 0, 0], squares.shape[1])


cdef inline uint64_t cell_change(
    const uint64_t *factors, const uint64_t *motion, Py_ssize_t a, Py_ssize_t b, Py_ssize_t rank
) noexcept nogil:
    return multiply_add(
        1,
        dot(factors + a * rank, motion + b * rank, rank),
        dot(factors + b * rank, motion + a * rank, rank),
    )


def cell_changes(
    const uint64_t[:, ::1] factors,
    const uint64_t[:, ::1] motion,
    const int32_t[::1] rows,
    const int32_t[::1] cols,
):
    """dU V' + U dV' in the cells between these nodes."""
    result = np.empty(rows.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t e
    with nogil:
        for e in range(rows.shape[0]):
            out[e] = cell_change(&factors[0, 0], &motion[0, 0], rows[e], cols[e], factors.shape[1])
    return result


cdef void follow_anchors(
    const uint64_t[:, ::1] factors,
    const int32_t[::1] nodes,
    const int32_t[:, ::1] anchors,
    const uint64_t[:, :, ::1] inverses,
    const uint64_t *free,
    uint64_t *motion,
    uint64_t *pull,
) noexcept nogil:
    cdef Py_ssize_t k, a, node, rank = factors.shape[1]
    for k in range(nodes.shape[0]):
        node = nodes[k]
        for a in range(rank):
            if anchors[k, a] < 0:
                pull[a] = free[0]
                free += 1
            else:
                pull[a] = minus(0, dot(&factors[node, 0], motion + anchors[k, a] * rank, rank))
        for a in range(rank):
            motion[node * rank + a] = dot(&inverses[k, a, 0], pull, rank)


def follow(
    const uint64_t[:, ::1] factors,
    const int32_t[::1] nodes,
    const int32_t[:, ::1] anchors,
    const uint64_t[:, :, ::1] inverses,
    const uint64_t[::1] free,
    uint64_t[:, ::1] motion,
):
    """Move each node in turn so that its cells with its anchors do not change.

    `inverses` inverts the anchors' factors. An anchor of -1 takes the next of the `free` values.
    """
    cdef uint64_t[::1] pull = np.empty(factors.shape[1], np.uint64)
    cdef const uint64_t *first_free = &free[0] if free.shape[0] else NULL
    with nogil:
        follow_anchors(factors, nodes, anchors, inverses, first_free, &motion[0, 0], &pull[0])


def trial_changes(
    const uint64_t[:, ::1] factors,
    const int32_t[::1] nodes,
    const int32_t[:, ::1] anchors,
    const uint64_t[:, :, ::1] inverses,
    const uint64_t[:, ::1] trials,
    const int32_t[::1] rows,
    const int32_t[::1] cols,
    int n_threads,
):
    """`follow` and then `cell_changes`, with each line of `trials` as the free values."""
    cdef Py_ssize_t trial, e, rank = factors.shape[1]
    cdef uint64_t *motion
    result = np.empty((trials.shape[0], rows.shape[0]), np.uint64)
    cdef uint64_t[:, ::1] out = result
    cdef uint64_t[:, ::1] motions = np.zeros((n_threads, factors.shape[0] * rank), np.uint64)
    cdef uint64_t[:, ::1] pulls = np.empty((n_threads, rank + 8), np.uint64)
    for trial in prange(trials.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        motion = &motions[threadid(), 0]
        follow_anchors(
            factors, nodes, anchors, inverses, &trials[trial, 0], motion, &pulls[threadid(), 0]
        )
        for e in range(rows.shape[0]):
            out[trial, e] = cell_change(&factors[0, 0], motion, rows[e], cols[e], rank)
    return result


def eliminate(uint64_t[:, ::1] echelon, Py_ssize_t n_pivots, uint64_t[::1] equation):
    """Add an equation to an echelon form, and say whether it was independent of those there.

    Equation k is column k of `echelon`, with its pivot 1 in line k: the unknowns are generic, so
    they need no exchanging.
    """
    cdef Py_ssize_t j
    cdef uint64_t scale
    with nogil:
        for j in range(echelon.shape[0]):
            equation[j] = minus(equation[j], dot(&equation[0], &echelon[j, 0], min(j, n_pivots)))
        scale = reciprocal(equation[n_pivots])
        for j in range(n_pivots, echelon.shape[0]):
            echelon[j, n_pivots] = multiply_add(equation[j], scale, 0)
    return scale != 0


def back_substitute(const uint64_t[:, ::1] echelon, Py_ssize_t n_pivots, uint64_t[::1] unknowns):
    """Set the first `n_pivots` unknowns so that the equations hold, given the others."""
    cdef Py_ssize_t j
    with nogil:
        unknowns[:n_pivots] = 0
        for j in range(echelon.shape[0] - 1, 0, -1):
            add_multiple(&unknowns[0], minus(0, unknowns[j]), &echelon[j, 0], min(j, n_pivots))


def inner(const uint64_t[::1] a, const uint64_t[::1] b):
    return dot(&a[0], &b[0], a.shape[0])
