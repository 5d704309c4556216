"""Changes (dU, dV) of a product U V' that leave its observed cells as they are.

Arithmetic is exact, modulo a prime, so that "is zero" needs no tolerance. A pattern comes as
`offsets, cols`: row k has the columns cols[offsets[k]:offsets[k + 1]].
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef extern from * nogil:
    """
    #include <stdint.h>
    #define DMC_PRIME ((UINT64_C(1) << 61) - 1)
    static inline uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) {
        unsigned __int128 wide = (unsigned __int128)a * b + c;
        uint64_t folded = (uint64_t)(wide & DMC_PRIME) + (uint64_t)(wide >> 61);
        return folded >= DMC_PRIME ? folded - DMC_PRIME : folded;
    }
    """
    const uint64_t DMC_PRIME
    uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)

PRIME = DMC_PRIME


cdef inline uint64_t dot(const uint64_t *a, const uint64_t *b, Py_ssize_t n) noexcept nogil:
    cdef uint64_t total = 0
    cdef Py_ssize_t k
    for k in range(n):
        total = multiply_add(a[k], b[k], total)
    return total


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


def inner(const uint64_t[:, ::1] a, const uint64_t[:, ::1] b):
    return dot(&a[0, 0], &b[0, 0], a.shape[0] * a.shape[1])


def plus(const uint64_t[:, ::1] a, uint64_t factor, const uint64_t[:, ::1] b):
    """a + factor * b."""
    result = np.array(a)
    cdef uint64_t[:, ::1] out = result
    add_multiple(&out[0, 0], factor, &b[0, 0], a.shape[0] * a.shape[1])
    return result


def inverse_grams(
    const int64_t[::1] offsets, const int32_t[::1] cols, const uint64_t[:, ::1] v, int n_threads
):
    """For each row, the inverse of V'V over its columns; meaningless with fewer than `rank`."""
    cdef Py_ssize_t row, e, a, rank = v.shape[1]
    result = np.zeros((offsets.shape[0] - 1, rank, rank), np.uint64)
    cdef uint64_t[:, :, ::1] out = result
    for row in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for e in range(offsets[row], offsets[row + 1]):
            for a in range(rank):
                add_multiple(&out[row, a, 0], v[cols[e], a], &v[cols[e], 0], rank)
        invert(&out[row, 0, 0], rank)
    return result


def respond(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const uint64_t[:, ::1] u,
    const uint64_t[:, ::1] v,
    const uint64_t[:, :, ::1] inverses,
    const uint64_t[:, ::1] dv,
    int n_threads,
):
    """The dU that best cancels dV, and E'U for the change E that is left in the observed cells."""
    cdef Py_ssize_t row, e, a, rank = v.shape[1]
    cdef uint64_t change
    cdef int thread
    n_threads = min(n_threads, 1 + cols.shape[0] // 20000)
    du_array = np.zeros((u.shape[0], rank), np.uint64)
    parts_array = np.zeros((n_threads, v.shape[0], rank), np.uint64)
    cdef uint64_t[:, ::1] du = du_array
    cdef uint64_t[:, :, ::1] parts = parts_array
    cdef uint64_t[:, ::1] pull = np.zeros((n_threads, rank + 8), np.uint64)
    for row in prange(u.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        thread = threadid()
        for a in range(rank):
            pull[thread, a] = 0
        for e in range(offsets[row], offsets[row + 1]):
            change = dot(&u[row, 0], &dv[cols[e], 0], rank)
            add_multiple(&pull[thread, 0], DMC_PRIME - change, &v[cols[e], 0], rank)
        for a in range(rank):
            du[row, a] = dot(&inverses[row, a, 0], &pull[thread, 0], rank)
        for e in range(offsets[row], offsets[row + 1]):
            change = cell_change(&u[row, 0], &du[row, 0], &v[cols[e], 0], &dv[cols[e], 0], rank)
            add_multiple(&parts[thread, cols[e], 0], change, &u[row, 0], rank)
    for thread in range(1, n_threads):
        add_multiple(&parts[0, 0, 0], 1, &parts[thread, 0, 0], v.shape[0] * rank)
    return du_array, parts_array[0]


cdef inline uint64_t cell_change(
    const uint64_t *u, const uint64_t *du, const uint64_t *v, const uint64_t *dv, Py_ssize_t rank
) noexcept nogil:
    return multiply_add(1, dot(du, v, rank), dot(u, dv, rank))


def is_still(
    const uint64_t[:, ::1] u,
    const uint64_t[:, ::1] du,
    const uint64_t[:, ::1] v,
    const uint64_t[:, ::1] dv,
    const int32_t[::1] rows,
    const int32_t[::1] cols,
):
    """Whether dU V' + U dV' is zero in each cell."""
    result = np.empty(rows.shape[0], np.uint8)
    cdef uint8_t[::1] out = result
    cdef Py_ssize_t e, k, j, rank = u.shape[1]
    with nogil:
        for e in range(rows.shape[0]):
            k, j = rows[e], cols[e]
            out[e] = cell_change(&u[k, 0], &du[k, 0], &v[j, 0], &dv[j, 0], rank) == 0
    return result.view(bool)


def rigid_cores(
    const int64_t[::1] offsets,
    const int32_t[::1] links,
    const int32_t[::1] component,
    const int32_t[::1] seeds,
    Py_ssize_t rank,
):
    """Nodes of the row-column graph among which every cell is plainly determined.

    In each component this finds a full rank x rank block around one of the `seeds`, if it can,
    and then adds every node with `rank` links to those found.
    """
    cdef Py_ssize_t n = offsets.shape[0] - 1, seed, node, best, a, i, e, n_found, n_done, n_kept
    result = np.zeros(n, np.uint8)
    cdef uint8_t[::1] is_core = result, is_solved = np.zeros(n, np.uint8)
    cdef int32_t[::1] tally = np.zeros(n, np.int32), found = np.zeros(n, np.int32)
    cdef int32_t[::1] block = np.zeros(rank, np.int32)
    with nogil:
        for i in range(seeds.shape[0]):
            seed = seeds[i]
            if is_solved[component[seed]]:
                continue
            n_found = offsets[seed + 1] - offsets[seed]
            for e in range(n_found):
                found[e] = links[offsets[seed] + e]
            block[0] = seed
            for a in range(1, rank):
                best = most_shared(
                    &offsets[0], &links[0], &found[0], n_found, &block[0], a, &tally[0]
                )
                block[a], n_kept = best, 0
                for node in range(n_found):
                    for e in range(offsets[found[node]], offsets[found[node] + 1]):
                        if links[e] == best:
                            found[n_kept] = found[node]
                            n_kept += 1
                            break
                n_found = n_kept
            if n_found < rank:
                continue
            is_solved[component[seed]] = True
            for a in range(n_found):
                is_core[found[a]] = True
            n_done = 0
            while n_done < n_found:
                for e in range(offsets[found[n_done]], offsets[found[n_done] + 1]):
                    tally[links[e]] += 1
                    if tally[links[e]] >= rank and not is_core[links[e]]:
                        is_core[links[e]], found[n_found] = True, links[e]
                        n_found += 1
                n_done += 1
    return result.view(bool)


cdef Py_ssize_t most_shared(
    const int64_t *offsets,
    const int32_t *links,
    const int32_t *nodes,
    Py_ssize_t n_nodes,
    const int32_t *taken,
    Py_ssize_t n_taken,
    int32_t *tally,
) noexcept nogil:
    """The node not yet taken that has most links to `nodes`, or -1. Leaves `tally` zero."""
    cdef Py_ssize_t i, e, best = -1, most = 0
    for i in range(n_nodes):
        for e in range(offsets[nodes[i]], offsets[nodes[i] + 1]):
            tally[links[e]] += 1
    for i in range(n_taken):
        if taken[i] >= 0:
            tally[taken[i]] = 0
    for i in range(n_nodes):
        for e in range(offsets[nodes[i]], offsets[nodes[i] + 1]):
            if tally[links[e]] > most:
                best, most = links[e], tally[links[e]]
            tally[links[e]] = 0
    return best
