"""Passes over entries that are grouped by line, a line being a row or a column.

Line i has the entries ``offsets[i]:offsets[i + 1]``, and ``others`` holds their codes on the
other axis. Dense factors have a width that is a multiple of eight.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from .simd cimport f32x8, load8, splat8, store8, sum8

cdef enum:
    WORK_PER_THREAD = 400000
    LINES_AT_ONCE = 64
    ENTRIES_AT_ONCE = 128

# A pivot this far below its diagonal entry is rounding error, and its unknown is set to zero.
cdef double LOST_PIVOT = 2e-6


cdef inline void weighted_sum(
    const int32_t *others, const float *values, Py_ssize_t n,
    const float *dense, Py_ssize_t width, float *out,
) noexcept nogil:
    """out = values @ dense[others], with the sums held in registers."""
    cdef Py_ssize_t e, k = 0
    cdef f32x8 a, b, c, d, value
    cdef const float *line
    while k + 32 <= width:
        a = b = c = d = splat8(0)
        for e in range(n):
            value, line = splat8(values[e]), dense + others[e] * width + k
            a += value * load8(line)
            b += value * load8(line + 8)
            c += value * load8(line + 16)
            d += value * load8(line + 24)
        store8(out + k, a)
        store8(out + k + 8, b)
        store8(out + k + 16, c)
        store8(out + k + 24, d)
        k += 32
    while k < width:
        a = b = splat8(0)
        for e in range(n // 2):
            a += splat8(values[2 * e]) * load8(dense + others[2 * e] * width + k)
            b += splat8(values[2 * e + 1]) * load8(dense + others[2 * e + 1] * width + k)
        if n % 2:
            a += splat8(values[n - 1]) * load8(dense + others[n - 1] * width + k)
        store8(out + k, a + b)
        k += 8


def multiply(
    const int64_t[::1] offsets,
    const int32_t[::1] others,
    const float[::1] values,
    const float[:, ::1] dense,
    int n_threads=1,
):
    """The sparse matrix times ``dense``."""
    cdef Py_ssize_t i, n_lines = offsets.shape[0] - 1, width = dense.shape[1]
    result = np.zeros((n_lines, width), np.float32)
    cdef float[:, ::1] out = result
    n_threads = min(n_threads, 1 + values.shape[0] * width // (4 * WORK_PER_THREAD))
    for i in prange(
        n_lines, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=LINES_AT_ONCE
    ):
        if offsets[i + 1] > offsets[i]:
            weighted_sum(
                &others[offsets[i]], &values[offsets[i]], offsets[i + 1] - offsets[i],
                &dense[0, 0], width, &out[i, 0],
            )
    return result


def center(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const float[::1] targets,
    const double[::1] fitted,
    const double[::1] col_effects,
    const int64_t[::1] col_counts,
    double row_ridge,
    double col_ridge,
):
    """One round of ridge backfitting on ``targets - fitted``: residuals, row and column effects.

    Row effects shrink to zero, and column effects to a free intercept, which is returned last.
    """
    cdef Py_ssize_t i, j, e, n_rows = offsets.shape[0] - 1, n_cols = col_effects.shape[0]
    results = np.empty(targets.shape[0], np.float32), np.zeros(n_rows), np.zeros(n_cols)
    cdef float[::1] residuals = results[0]
    cdef double[::1] row = results[1], col = results[2]
    cdef double total, effect, rest, intercept = 0, weight = 0
    with nogil:
        for i in range(n_rows):
            if offsets[i + 1] == offsets[i]:
                continue
            total = 0
            for e in range(offsets[i], offsets[i + 1]):
                total += targets[e] - fitted[e] - col_effects[cols[e]]
            row[i] = effect = total / (offsets[i + 1] - offsets[i] + row_ridge)
            for e in range(offsets[i], offsets[i + 1]):
                rest = targets[e] - fitted[e] - effect
                residuals[e] = <float>rest
                col[cols[e]] += rest
        for j in range(n_cols):
            if col_counts[j]:
                intercept += col[j] / (col_counts[j] + col_ridge)
                weight += col_counts[j] / (col_counts[j] + col_ridge)
        intercept /= weight
        for j in range(n_cols):
            if col_counts[j]:
                col[j] = (col[j] + col_ridge * intercept) / (col_counts[j] + col_ridge)
            else:
                col[j] = intercept
        for e in range(targets.shape[0]):
            residuals[e] -= <float>col[cols[e]]
    return *results, intercept


cdef inline void add_gram(
    const int32_t *others, Py_ssize_t n, const float *dense, Py_ssize_t width,
    Py_ssize_t rank, double *gram,
) noexcept nogil:
    """Add dense[others].T @ dense[others] to the lower triangle, in tiles of four by eight."""
    cdef Py_ssize_t e, i, j, k, p
    cdef f32x8 a, b, c, d, part
    cdef const float *line
    cdef float tile[32]
    for i in range(0, rank, 4):
        for j in range(0, i + 1, 8):
            a = b = c = d = splat8(0)
            for e in range(n):
                line = dense + others[e] * width
                part = load8(line + j)
                a += splat8(line[i]) * part
                b += splat8(line[i + 1]) * part
                c += splat8(line[i + 2]) * part
                d += splat8(line[i + 3]) * part
            store8(tile, a)
            store8(tile + 8, b)
            store8(tile + 16, c)
            store8(tile + 24, d)
            for p in range(4):
                for k in range(8):
                    gram[(i + p) * width + j + k] += tile[8 * p + k]


cdef void ridge_fit(
    const int32_t *others, const float *values, Py_ssize_t n,
    const float *dense, Py_ssize_t width, const double *ridge, Py_ssize_t rank,
    double *scratch, float *weights,
) noexcept nogil:
    """Minimise |values - dense[others] @ w|^2 + w @ ridge @ w, by an LDL' factorisation.

    ``scratch`` has ``width + 2`` lines of ``width``.
    """
    cdef double *gram = scratch
    cdef double *w = scratch + width * width
    cdef double *column = w + width
    cdef Py_ssize_t i, j, k
    cdef double pivot, factor
    for i in range(rank):
        for j in range(i + 1):
            gram[i * width + j] = ridge[i * rank + j]
    for i in range(1 + (n - 1) // ENTRIES_AT_ONCE):
        k = i * ENTRIES_AT_ONCE
        add_gram(others + k, min(n - k, <Py_ssize_t>ENTRIES_AT_ONCE), dense, width, rank, gram)
    weighted_sum(others, values, n, dense, width, weights)
    for i in range(rank):
        w[i], column[i] = weights[i], gram[i * width + i]
    for j in range(rank):
        pivot = gram[j * width + j]
        pivot = 1 / pivot if pivot > LOST_PIVOT * column[j] else 0
        for i in range(j + 1, rank):
            gram[j * width + i] = gram[i * width + j] * pivot
        for i in range(j + 1, rank):
            factor = gram[i * width + j]
            w[i] -= gram[j * width + i] * w[j]
            for k in range(j + 1, i + 1):
                gram[i * width + k] -= factor * gram[j * width + k]
        w[j] *= pivot
    for j in range(rank - 1, -1, -1):
        for i in range(j + 1, rank):
            w[j] -= gram[j * width + i] * w[i]
        weights[j] = <float>w[j]


def solve(
    const int64_t[::1] offsets,
    const int32_t[::1] others,
    const float[::1] values,
    const float[:, ::1] dense,
    const double[:, ::1] ridge,
    int n_threads=1,
):
    """Each line's ridge regression on the lines of ``dense`` that its entries pick."""
    cdef Py_ssize_t i, n_lines = offsets.shape[0] - 1, width = dense.shape[1]
    result = np.zeros((n_lines, width), np.float32)
    cdef float[:, ::1] out = result
    n_threads = min(n_threads, 1 + values.shape[0] * width // WORK_PER_THREAD)
    cdef double[:, ::1] scratch = np.zeros((n_threads, (width + 4) * width))
    for i in prange(
        n_lines, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=LINES_AT_ONCE
    ):
        if offsets[i + 1] > offsets[i]:
            ridge_fit(
                &others[offsets[i]], &values[offsets[i]], offsets[i + 1] - offsets[i],
                &dense[0, 0], width, &ridge[0, 0], ridge.shape[0],
                &scratch[threadid(), 0], &out[i, 0],
            )
    return result


def track(
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    const float[::1] values,
    const int32_t[::1] rows,
    float[:, ::1] basis,
    Py_ssize_t rank,
    double penalty,
    double step,
):
    """Turn the span of an orthonormal ``basis`` towards each of ``rows`` in turn (GROUSE).

    A turn changes only the lines of the basis that the row has, and their Gram matrix stands in
    for orthonormality. Returns the number of rows done before the basis needs restoring.
    """
    cdef Py_ssize_t width = basis.shape[1], done = 0, start, n, e, i, j
    cdef double[:, ::1] gram = np.eye(rank), ridge = np.empty((rank, rank))
    cdef double[::1] scratch = np.zeros((width + 2) * width)
    cdef float[:, ::1] vectors = np.zeros((3, width), np.float32)
    cdef float *weights = &vectors[0, 0]
    cdef float *turn = &vectors[1, 0]
    cdef float *overlap = &vectors[2, 0]
    cdef float *line
    cdef double length, squares, total, growth = 0
    cdef f32x8 dot, residual
    with nogil:
        while done < rows.shape[0] and growth < 4:
            start, n = offsets[rows[done]], offsets[rows[done] + 1] - offsets[rows[done]]
            done += 1
            if n == 0:
                continue
            for i in range(rank):
                for j in range(rank):
                    ridge[i, j] = penalty * gram[i, j]
            ridge_fit(
                &cols[start], &values[start], n, &basis[0, 0], width,
                &ridge[0, 0], rank, &scratch[0], weights,
            )
            length = squares = 0
            for i in range(rank):
                total = 0
                for j in range(rank):
                    total += gram[i, j] * weights[j]
                turn[i], overlap[i] = <float>total, 0
                length += total * weights[i]
            for i in range(rank):
                turn[i] *= <float>(step / (1 + step * length))
            for e in range(start, start + n):
                line, dot = &basis[cols[e], 0], splat8(0)
                for j in range(0, width, 8):
                    dot += load8(line + j) * load8(weights + j)
                total = values[e] - sum8(dot)
                squares += total * total
                residual = splat8(<float>total)
                for j in range(0, width, 8):
                    store8(overlap + j, load8(overlap + j) + residual * load8(line + j))
                    store8(line + j, load8(line + j) + residual * load8(turn + j))
            growth = -rank
            for i in range(rank):
                for j in range(rank):
                    gram[i, j] += (overlap[i] + squares * turn[i]) * turn[j] + turn[i] * overlap[j]
                growth += gram[i, i]
    return done
