"""A table with the sums of every set of columns, and estimates from it.

Rows come as `offsets, cols, values`, with the columns of each row in rising order. The set
c[0] < c[1] < ... is line `sum(places[a, c[a]])` of a table, where `places[a, c]` is the binomial
coefficient of c over a + 1. More columns therefore only append lines.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t

from .gram cimport (
    MAX_RANK,
    MAX_SUMS,
    SLOPES,
    WEIGHT,
    choose,
    f64x4,
    first_set,
    load4,
    move_last,
    next_set,
    regress,
    splat4,
    store4,
    triangle,
    whole_vectors,
)

cdef enum:
    CELLS_PER_TASK = 2048


def column_totals(
    const int32_t[::1] cols,
    const double[::1] values,
    const double[::1] center,
    const double[::1] size,
):
    """Each column's totals of |z|, z and z * z, where z = (value - center) / size."""
    result = np.zeros((center.shape[0], 3))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t e
    cdef double z
    with nogil:
        for e in range(cols.shape[0]):
            z = (values[e] - center[cols[e]]) / size[cols[e]]
            out[cols[e], 0] += fabs(z)
            out[cols[e], 1] += z
            out[cols[e], 2] += z * z
    return result.T


def look_up(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const double[::1] values,
    const int32_t[::1] cell_rows,
    const int32_t[::1] cell_cols,
):
    """The value of each cell; NaN in a gap."""
    result = np.empty(cell_rows.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t cell, low, n, half
    with nogil:
        for cell in range(cell_rows.shape[0]):
            low = offsets[cell_rows[cell]]
            n = offsets[cell_rows[cell] + 1] - low
            while n > 1:
                half = n // 2
                low += half * (cols[low + half] <= cell_cols[cell])
                n -= half
            out[cell] = values[low] if n and cols[low] == cell_cols[cell] else NAN
    return result


cdef inline void add_row(
    const int32_t *cols,
    const double *values,
    Py_ssize_t n,
    int rank,
    const int64_t *places,
    Py_ssize_t n_cols,
    double *table,
) noexcept nogil:
    """Add a row to all its sets. Each term is a quadratic in the value of the set's last column."""
    cdef int32_t at[MAX_RANK]
    cdef double constant[MAX_SUMS]
    cdef double linear[MAX_SUMS]
    cdef double square[MAX_SUMS]
    cdef int a, b, k, width = whole_vectors(1 + triangle(rank + 1))
    cdef Py_ssize_t last, place
    cdef double *sums
    cdef f64x4 x, term
    for k in range(width):
        constant[k] = linear[k] = square[k] = 0
    constant[0] = square[triangle(rank + 1)] = 1
    first_set(at, rank)
    while True:
        place = 0
        for a in range(rank):
            place += places[a * n_cols + cols[at[a]]]
            linear[1 + triangle(rank) + a] = values[at[a]]
            for b in range(a + 1):
                constant[1 + triangle(a) + b] = values[at[a]] * values[at[b]]
        for last in range(at[rank - 1] + 1, n):
            sums = table + (place + places[rank * n_cols + cols[last]]) * width
            x = splat4(values[last])
            for k in range(0, width, 4):
                term = load4(constant + k) + x * (load4(linear + k) + x * load4(square + k))
                store4(sums + k, load4(sums + k) + term)
        if not next_set(at, rank, n - 1):
            return


def accumulate(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const double[::1] values,
    const int64_t[::1] cuts,
    const int64_t[:, ::1] places,
    int n_threads,
):
    """One table for each span of rows between two cuts, of sets of len(places) columns."""
    cdef int rank = places.shape[0] - 1, width = 1 + triangle(rank + 1)
    cdef Py_ssize_t span, row, start, n, n_cols = places.shape[1]
    n_sets = round(choose(n_cols, rank + 1))
    result = np.zeros((cuts.shape[0] - 1, n_sets, whole_vectors(width)))
    cdef double[:, :, ::1] tables = result
    cdef const int64_t *place = &places[0, 0]
    cdef double *table
    for span in prange(tables.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        for row in range(cuts[span], cuts[span + 1]):
            start = offsets[row]
            n = offsets[row + 1] - start
            if n <= rank:
                continue
            table = &tables[span, 0, 0]
            # A constant rank lets the compiler unroll the loops and keep the terms in registers.
            if rank == 1:
                add_row(&cols[start], &values[start], n, 1, place, n_cols, table)
            elif rank == 2:
                add_row(&cols[start], &values[start], n, 2, place, n_cols, table)
            elif rank == 3:
                add_row(&cols[start], &values[start], n, 3, place, n_cols, table)
            elif rank == 4:
                add_row(&cols[start], &values[start], n, 4, place, n_cols, table)
            else:
                add_row(&cols[start], &values[start], n, rank, place, n_cols, table)
    return result[:, :, :width]


def coefficients(const double[:, ::1] table, const int64_t[:, ::1] places):
    """For each target column and each set of `rank` others: det G, then adj(G) b."""
    cdef int a, target, rank = places.shape[0] - 1
    cdef Py_ssize_t line, place, n_cols = places.shape[1]
    result = np.zeros((n_cols, round(choose(n_cols, rank)), whole_vectors(rank + 1)))
    cdef double[:, :, ::1] out = result
    cdef int32_t at[MAX_RANK + 1]
    cdef double sums[MAX_SUMS]
    cdef double fit[MAX_SUMS]
    cdef bint more = n_cols > rank
    first_set(at, rank + 1)
    with nogil:
        while more:
            line = 0
            for a in range(rank + 1):
                line += places[a, at[a]]
            for target in range(rank + 1 if table[line, 0] >= rank else 0):
                move_last(&table[line, 0], rank, target, sums)
                regress(sums, rank, fit)
                if fit[WEIGHT] > 0:
                    place = 0
                    for a in range(rank):
                        place += places[a, at[a + (a >= target)]]
                    out[at[target], place, 0] = fit[WEIGHT]
                    for a in range(rank):
                        out[at[target], place, 1 + a] = fit[WEIGHT] * fit[SLOPES + a]
            more = next_set(at, rank + 1, n_cols)
    return result


cdef inline Py_ssize_t list_sets(
    const int32_t *cols,
    const double *values,
    Py_ssize_t n,
    int rank,
    const int64_t *places,
    Py_ssize_t n_cols,
    int64_t *starts,
    double *terms,
) noexcept nogil:
    """Where the coefficients of each of a row's sets start, and what they multiply."""
    cdef int32_t at[MAX_RANK]
    cdef int a, width = whole_vectors(rank + 1)
    cdef Py_ssize_t place, n_sets = 0
    first_set(at, rank)
    while True:
        place = 0
        terms[n_sets * width] = 1
        for a in range(rank):
            place += places[a * n_cols + cols[at[a]]]
            terms[n_sets * width + 1 + a] = values[at[a]]
        starts[n_sets] = place * width
        n_sets += 1
        if not next_set(at, rank, n):
            return n_sets


cdef inline void add_sets(
    const double *coefs,
    const int64_t *starts,
    const double *terms,
    Py_ssize_t n_sets,
    int width,
    double *totals,
) noexcept nogil:
    cdef double lanes[MAX_RANK + 4]
    cdef f64x4 even, odd
    cdef Py_ssize_t s
    cdef int k
    lanes[0] = 0
    for k in range(0, width, 4):
        even = odd = splat4(0)
        for s in range(0, n_sets - 1, 2):
            even += load4(coefs + starts[s] + k) * load4(terms + s * width + k)
            odd += load4(coefs + starts[s + 1] + k) * load4(terms + (s + 1) * width + k)
        if n_sets % 2:
            s = n_sets - 1
            even += load4(coefs + starts[s] + k) * load4(terms + s * width + k)
        store4(lanes + k, even + odd)
    totals[0] = lanes[0]
    for k in range(1, width):
        totals[1] += lanes[k]


def estimate(
    const double[:, :, ::1] coefs,
    const int64_t[:, ::1] places,
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const double[::1] values,
    const int32_t[::1] cell_rows,
    const int32_t[::1] cell_cols,
    int n_threads,
):
    """Each cell's totals of q * q and p * q. Cells of one row are best kept together."""
    cdef Py_ssize_t task, cell, row, start, n, n_sets, n_cells = cell_rows.shape[0]
    cdef Py_ssize_t n_tasks = (n_cells + CELLS_PER_TASK - 1) // CELLS_PER_TASK
    cdef int thread, rank = places.shape[0] - 1, width = coefs.shape[2]
    n_threads = max(1, min(n_threads, n_tasks // 4))
    result = np.zeros((n_cells, 2))
    cdef double[:, ::1] out = result
    cdef int64_t[:, ::1] starts = np.empty((n_threads, coefs.shape[1]), np.int64)
    cdef double[:, ::1] terms = np.zeros((n_threads, coefs.shape[1] * width))
    for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
        thread = threadid()
        row = -1
        n_sets = 0
        for cell in range(task * CELLS_PER_TASK, min(n_cells, (task + 1) * CELLS_PER_TASK)):
            if cell_rows[cell] != row:
                row = cell_rows[cell]
                start = offsets[row]
                n = offsets[row + 1] - start
                n_sets = 0 if n < rank else list_sets(
                    &cols[start], &values[start], n, rank, &places[0, 0], places.shape[1],
                    &starts[thread, 0], &terms[thread, 0],
                )
            if n_sets:
                add_sets(
                    &coefs[cell_cols[cell], 0, 0], &starts[thread, 0], &terms[thread, 0],
                    n_sets, width, &out[cell, 0],
                )
    return result
