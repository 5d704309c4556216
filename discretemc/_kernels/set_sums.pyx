"""A table with the sums of every set of columns, and estimates from it.

Rows come as `offsets, cols, values`, with the columns of each row in rising order. The set
c[0] < c[1] < ... is line `sum(places[a, c[a]])` of a table, where `places[a, c]` is the binomial
coefficient of c over a + 1. More columns therefore only append lines.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .gram cimport (
    MAX_RANK,
    MAX_SUMS,
    SLOPES,
    WEIGHT,
    choose,
    f64x4,
    first_set,
    load4,
    make4,
    move_last,
    regress,
    splat4,
    store4,
    sums_size,
    triangle,
    whole_vectors,
)

# The copies for constant ranks exist only if the inner functions are inlined.
cdef extern from *:
    """
    #define inlined_void __attribute__((always_inline)) void
    """
    # Cython has no syntax for a function's attributes, so this one comes with the return type.
    ctypedef void inlined_void

cdef enum:
    CELLS_PER_TASK = 2048
    GROUP = 8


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


cdef object aligned_zeros(Py_ssize_t depth, double height, Py_ssize_t width):
    """So that no vector straddles two cache lines."""
    cdef Py_ssize_t size = depth * round(height) * width
    spare = np.zeros(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(depth, round(height), width)


def subsets(Py_ssize_t n, int size):
    """The sets of `size` out of range(n), in a table's order. Those of a smaller n come first."""
    result = np.empty((round(choose(n, size)), size), np.int32)
    cdef int32_t[:, ::1] out = result
    cdef int32_t at[MAX_RANK + 1]
    cdef Py_ssize_t line
    cdef int a
    first_set(at, size)
    for line in range(out.shape[0]):
        for a in range(size):
            out[line, a] = at[a]
        a = 0
        while a < size - 1 and at[a] + 1 == at[a + 1]:
            at[a] = a
            a += 1
        at[a] += 1
    return result


# One flat loop over a list of sets has no branch to mispredict, and a constant rank unrolls the
# loops inside it. So each inner function below is compiled for the common ranks.
cdef struct Row:
    const int32_t *cols
    const double *values
    Py_ssize_t n


cdef struct Sets:
    const int32_t *members
    const int64_t *places
    Py_ssize_t n_cols
    int border


cdef inline Sets with_border(Sets sets, int border) noexcept nogil:
    return Sets(sets.members, sets.places, sets.n_cols, border)


cdef inline Py_ssize_t read_set(
    Row row, Sets sets, Py_ssize_t s, int size, double *x
) noexcept nogil:
    """Copy the values of a row's set number s, and give that set's line in a table."""
    cdef const int32_t *members = sets.members + s * (size - sets.border)
    cdef Py_ssize_t line = 0
    cdef int a, member
    for a in range(size):
        if a == 0 and sets.border:
            x[a] = 1
        else:
            member = members[a - sets.border]
            x[a] = row.values[member]
            line += sets.places[(a - sets.border) * sets.n_cols + row.cols[member]]
    return line


cdef inline inlined_void add_row(Row row, Sets sets, int rank, double *table) noexcept nogil:
    cdef double x[MAX_RANK + 1]
    cdef double terms[MAX_SUMS]
    cdef int a, b, k, width = sums_size(rank)
    cdef Py_ssize_t s
    cdef double *sums
    for k in range(width):
        terms[k] = k == 0
    for s in range(<Py_ssize_t>(choose(row.n, rank + 1 - sets.border) + 0.5)):
        sums = table + read_set(row, sets, s, rank + 1, x) * width
        a = b = 0
        for k in range(triangle(rank + 1)):
            terms[1 + k] = x[a] * x[b]
            b += 1
            if b > a:
                a, b = a + 1, 0
        for k in range(0, width, 4):
            store4(
                sums + k,
                load4(sums + k) + make4(terms[k], terms[k + 1], terms[k + 2], terms[k + 3]),
            )


cdef inline inlined_void add_row_of_rank(
    Row row, Sets sets, int rank, double *table
) noexcept nogil:
    if rank == 1:
        add_row(row, sets, 1, table)
    elif rank == 2:
        add_row(row, sets, 2, table)
    elif rank == 3:
        add_row(row, sets, 3, table)
    elif rank == 4:
        add_row(row, sets, 4, table)
    elif rank == 5:
        add_row(row, sets, 5, table)
    else:
        add_row(row, sets, rank, table)


def accumulate(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const double[::1] values,
    const int64_t[::1] cuts,
    const int64_t[:, ::1] places,
    const int32_t[:, ::1] members,
    bint border,
):
    """A table for each span of rows between two cuts, each on a thread of its own.

    `members` is `subsets` of at least the longest row's length, and is not empty.
    """
    cdef int rank = members.shape[1] - 1 + border, width = sums_size(rank)
    cdef int n_spans = cuts.shape[0] - 1
    cdef Sets sets = Sets(&members[0, 0], &places[0, 0], places.shape[1], border)
    result = aligned_zeros(n_spans, choose(sets.n_cols, members.shape[1]), width)
    cdef double[:, :, ::1] tables = result
    cdef Py_ssize_t span, i
    cdef double *table
    cdef Row row
    cdef const int32_t *first_col = &cols[0] if cols.shape[0] else NULL
    cdef const double *first_value = &values[0] if cols.shape[0] else NULL
    for span in prange(n_spans, nogil=True, num_threads=n_spans):
        table = &tables[span, 0, 0]
        for i in range(cuts[span], cuts[span + 1]):
            row = row_of(&offsets[0], first_col, first_value, i)
            if border:
                add_row_of_rank(row, with_border(sets, 1), rank, table)
            else:
                add_row_of_rank(row, with_border(sets, 0), rank, table)
    return result


cdef inline Row row_of(
    const int64_t *offsets, const int32_t *cols, const double *values, Py_ssize_t i
) noexcept nogil:
    return Row(cols + offsets[i], values + offsets[i], offsets[i + 1] - offsets[i])


cdef inline inlined_void solve_set(
    const double *sums, Sets sets, Py_ssize_t s, int rank, double *coefs, Py_ssize_t stride
) noexcept nogil:
    """Write the coefficients of each member of a set on the others."""
    cdef int size = rank + 1 - sets.border
    cdef const int32_t *members = sets.members + s * size
    cdef double moved[MAX_SUMS]
    cdef double fit[MAX_SUMS]
    cdef double *out
    cdef int a, target
    for target in range(size):
        move_last(sums, rank, target + sets.border, moved)
        regress(moved, rank, fit)
        if fit[WEIGHT] > 0:
            out = coefs + members[target] * stride
            for a in range(size - 1):
                out += whole_vectors(rank + 1) * sets.places[
                    a * sets.n_cols + members[a + (a >= target)]
                ]
            out[0] = fit[WEIGHT]
            for a in range(rank):
                out[1 + a] = fit[WEIGHT] * fit[SLOPES + a]


def coefficients(const double[:, ::1] table, const int64_t[:, ::1] places, bint border):
    """For each target column and each set of `rank` others: det G, then adj(G) b."""
    cdef int size = places.shape[0], rank = size - 1 + border
    cdef const int32_t[:, ::1] members = subsets(places.shape[1], size)
    cdef Sets sets = Sets(&members[0, 0], &places[0, 0], places.shape[1], border)
    result = aligned_zeros(sets.n_cols, choose(sets.n_cols, size - 1), whole_vectors(rank + 1))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t s, stride = out.shape[1] * out.shape[2]
    with nogil:
        for s in range(table.shape[0]):
            if table[s, 0] < rank:
                continue
            if rank == 2:
                solve_set(&table[s, 0], sets, s, 2, &out[0, 0, 0], stride)
            elif rank == 3:
                solve_set(&table[s, 0], sets, s, 3, &out[0, 0, 0], stride)
            else:
                solve_set(&table[s, 0], sets, s, rank, &out[0, 0, 0], stride)
    return result


cdef inline inlined_void estimate_row(
    Row row, Sets sets, int rank, const double **coefs, double *totals
) noexcept nogil:
    """The two totals of GROUP cells of one row, given their columns' coefficients."""
    cdef double x[MAX_RANK + 4]
    cdef f64x4 terms
    cdef f64x4 sums[GROUP]
    cdef int cell, k, width = whole_vectors(rank + 1)
    cdef Py_ssize_t s, start, n_sets = <Py_ssize_t>(choose(row.n, rank - sets.border) + 0.5)
    cdef double lanes[4]
    for k in range(width):
        x[k] = k == 0
    for k in range(0, width, 4):
        for cell in range(GROUP):
            sums[cell] = splat4(0)
        for s in range(n_sets):
            start = read_set(row, sets, s, rank, x + 1) * width + k
            terms = make4(x[k], x[k + 1], x[k + 2], x[k + 3])
            for cell in range(GROUP):
                sums[cell] += load4(coefs[cell] + start) * terms
        for cell in range(GROUP):
            store4(lanes, sums[cell])
            if k == 0:
                totals[2 * cell], totals[2 * cell + 1], lanes[0] = lanes[0], 0, 0
            totals[2 * cell + 1] += (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])


cdef inline Py_ssize_t estimate_group(
    Row row, Sets sets, int rank, const double[:, :, ::1] coefs, const int32_t *cell_rows,
    const int32_t *cell_cols, Py_ssize_t n_left, double *out,
) noexcept nogil:
    """Estimate the next few cells that share a row, and give their number."""
    cdef const double *of_cell[GROUP]
    cdef double totals[2 * GROUP]
    cdef Py_ssize_t cell, n = 1
    while n < min(n_left, GROUP) and cell_rows[n] == cell_rows[0]:
        n += 1
    for cell in range(GROUP):
        of_cell[cell] = &coefs[cell_cols[min(cell, n - 1)], 0, 0]
    if rank == 1:
        estimate_row(row, with_border(sets, 0), 1, of_cell, totals)
    elif rank == 2:
        estimate_row(row, sets, 2, of_cell, totals)
    elif rank == 3 and not sets.border:
        estimate_row(row, with_border(sets, 0), 3, of_cell, totals)
    elif rank == 3:
        estimate_row(row, sets, 3, of_cell, totals)
    elif rank == 4:
        estimate_row(row, sets, 4, of_cell, totals)
    elif rank == 5:
        estimate_row(row, sets, 5, of_cell, totals)
    else:
        estimate_row(row, sets, rank, of_cell, totals)
    memcpy(out, totals, 2 * n * sizeof(double))
    return n


def estimate(
    const double[:, :, ::1] coefs,
    const int64_t[:, ::1] places,
    const int32_t[:, ::1] members,
    bint border,
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const double[::1] values,
    const int32_t[::1] cell_rows,
    const int32_t[::1] cell_cols,
    int n_threads,
):
    """Each cell's totals of q * q and p * q. Cells of one row are best kept together."""
    cdef Py_ssize_t task, cell, stop, n_cells = cell_rows.shape[0]
    cdef Py_ssize_t n_tasks = (n_cells + CELLS_PER_TASK - 1) // CELLS_PER_TASK
    cdef Sets sets = Sets(&members[0, 0], &places[0, 0], places.shape[1], border)
    result = np.empty((n_cells, 2))
    cdef double[:, ::1] out = result
    cdef const int32_t *first_col = &cols[0] if cols.shape[0] else NULL
    cdef const double *first_value = &values[0] if cols.shape[0] else NULL
    n_threads = max(1, min(n_threads, n_tasks // 4))
    for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
        cell, stop = task * CELLS_PER_TASK, min(n_cells, (task + 1) * CELLS_PER_TASK)
        while cell < stop:
            cell = cell + estimate_group(
                row_of(&offsets[0], first_col, first_value, cell_rows[cell]), sets,
                members.shape[1] + border, coefs, &cell_rows[cell], &cell_cols[cell],
                stop - cell, &out[cell, 0],
            )
    return result
