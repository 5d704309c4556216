"""What fitted mixtures of Gaussians say of rows. `blocks` is laid out as in mixture_rows.pxd."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from .gaussian cimport LANES, cdf, every, greater, load, pack, store
from .mixture_rows cimport (
    BLOCK,
    Mixture,
    Row,
    exponentiate,
    factors_of,
    is_light,
    less_dot,
    logarithm,
    mixture_of,
    parameters_of,
    read_row,
    row_floats,
    row_in,
    score_row,
    total_of,
    triangle,
)
from .simd cimport flush_denormals, restore_denormals

cdef enum:
    ROWS_PER_TASK = 64

cdef float NEGLIGIBLE = 1e-6


cdef struct Cell:  # a normal distribution for each component
    float *weights
    float *means
    float *variances
    float *solved


cdef inline void condition(
    Cell *cell, Row *row, const Mixture *mixture, Py_ssize_t group, Py_ssize_t col
) noexcept nogil:
    """The cell given the rest of its row. If it is observed, also the scores without it."""
    cdef Py_ssize_t a, d = mixture.d, at = group * LANES
    cdef const float *means = parameters_of(mixture, at) + BLOCK
    cdef const float *line = means + (d + col * d) * BLOCK
    cdef const float *y = factors_of(row, group)
    cdef const float *own
    cdef bint is_gap = row.values[col] != row.values[col]
    cdef pack entry, precision, slope, squares = every(0), shift = every(0)
    for a in range(row.n_gaps):
        own = y + (row.n_gaps + triangle(a)) * LANES
        entry = every(row.gaps[a] == col) if is_gap else load(line + row.gaps[a] * BLOCK)
        entry = less_dot(entry, own, cell.solved, a) * load(own + a * LANES)
        store(cell.solved + a * LANES, entry)
        squares += entry * entry
        shift += entry * load(y + a * LANES)
    if is_gap:
        store(cell.means + at, load(means + col * BLOCK) - shift)
        store(cell.variances + at, squares)
        return
    precision = load(line + col * BLOCK)
    precision = greater(precision - squares, every(1e-6) * precision)
    slope = load(y + (col - d) * LANES) - shift
    store(cell.means + at, every(row.values[col]) - slope / precision)
    store(cell.variances + at, every(1) / precision)
    entry = every(0.5) * (slope * slope / precision - logarithm(precision))
    store(cell.weights + at, load(row.scores + at) + entry)


cdef inline void summarize(
    Cell *cell, Py_ssize_t n, float total, Py_ssize_t n_parts, float *out
) noexcept nogil:
    """Weight, mean and variance of each of the heaviest components, and last of all the rest."""
    cdef Py_ssize_t _part, k, best
    cdef pack weights, offsets, masses = every(0), firsts = every(0), seconds = every(0)
    cdef float weight, mean
    for _part in range(n_parts - 1):
        best = 0
        for k in range(n):
            if cell.weights[k] > cell.weights[best]:
                best = k
        out[0], out[1], out[2] = cell.weights[best] / total, cell.means[best], cell.variances[best]
        cell.weights[best] = 0
        out += 3
    for k in range(n // LANES):
        weights = load(cell.weights + k * LANES)
        masses += weights
        firsts += weights * load(cell.means + k * LANES)
    weight = total_of(masses) + 1e-30
    mean = total_of(firsts) / weight
    for k in range(n // LANES):
        offsets = load(cell.means + k * LANES) - every(mean)
        offsets = offsets * offsets + load(cell.variances + k * LANES)
        seconds += load(cell.weights + k * LANES) * offsets
    out[0], out[1], out[2] = weight / total, mean, max(total_of(seconds) / weight, 1e-12)


cdef inline void answer_row(
    Row *row, const Mixture *mixture, const int32_t *cols, Py_ssize_t n_cells, float *scratch,
    Py_ssize_t n_parts, float *out,
) noexcept nogil:
    cdef Py_ssize_t e, group, at, n = mixture.n_packs * LANES
    cdef Cell cell = Cell(scratch + n, scratch + 2 * n, scratch + 3 * n, scratch + 4 * n)
    cdef float total, row_total = exponentiate(row.scores, scratch, mixture.n_packs)
    for e in range(n_cells):
        if row.values[cols[e]] == row.values[cols[e]]:
            for group in range(mixture.n_packs):
                condition(&cell, row, mixture, group, cols[e])
            total, at = exponentiate(cell.weights, cell.weights, mixture.n_packs), n
        else:
            total, at = row_total, 0
            for group in range(mixture.n_packs):
                if is_light(scratch + group * LANES, NEGLIGIBLE):
                    continue
                condition(&cell, row, mixture, group, cols[e])
                store(cell.weights + at, load(scratch + group * LANES))
                store(cell.means + at, load(cell.means + group * LANES))
                store(cell.variances + at, load(cell.variances + group * LANES))
                at += LANES
        summarize(&cell, at, total, n_parts, out + e * n_parts * 3)


def conditionals(
    const float[:, :, :, ::1] blocks,
    Py_ssize_t n_components,
    const float[:, ::1] latent,
    const int32_t[:, ::1] categories,
    const int64_t[::1] offsets,
    const int32_t[::1] cols,
    Py_ssize_t n_parts,
    int n_threads=1,
):
    """Each cell given the rest of its row, as [chain, cell, part, (weight, mean, variance)].

    Row i is asked for cols[offsets[i]:offsets[i + 1]].
    """
    result = np.empty((blocks.shape[0], cols.shape[0], n_parts, 3), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef Py_ssize_t task, chain, i, n = latent.shape[0], d = latent.shape[1]
    cdef Py_ssize_t n_nominal = categories.shape[1], n_runs = n // ROWS_PER_TASK + 1
    cdef const int32_t *codes = &categories[0, 0] if n and n_nominal else NULL
    cdef Mixture mixture = mixture_of(blocks, 0, n_components, d, n_nominal)
    cdef Py_ssize_t size = row_floats(&mixture)
    n_threads = min(n_threads, n_runs)
    cdef float[:, ::1] scratch = np.empty(
        (n_threads, size + (4 * mixture.n_packs + d + 4) * LANES), np.float32
    )
    cdef Row row
    cdef unsigned mode
    for task in prange(
        blocks.shape[0] * n_runs, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        mode, chain = flush_denormals(), task // n_runs
        mixture = mixture_of(blocks, chain, n_components, d, n_nominal)
        row = row_in(&scratch[threadid(), 0], &mixture)
        for i in range(task % n_runs * ROWS_PER_TASK, min((task % n_runs + 1) * ROWS_PER_TASK, n)):
            if offsets[i] < offsets[i + 1]:
                read_row(&row, &latent[i, 0], d)
                score_row(&row, &mixture, codes + i * n_nominal, 0)
                answer_row(
                    &row, &mixture, &cols[offsets[i]], offsets[i + 1] - offsets[i],
                    &scratch[threadid(), size], n_parts, &out[chain, offsets[i], 0, 0],
                )
        restore_denormals(mode)
    return result


def memberships(
    const float[:, :, :, ::1] blocks,
    Py_ssize_t n_components,
    const float[:, ::1] latent,
    const int32_t[:, ::1] categories,
    int n_threads=1,
):
    """The probability of each component, as [row, chain, component]."""
    result = np.empty((latent.shape[0], blocks.shape[0], n_components), np.float32)
    cdef float[:, :, ::1] out = result
    cdef Py_ssize_t task, chain, i, k, n = latent.shape[0], d = latent.shape[1]
    cdef Py_ssize_t n_nominal = categories.shape[1], n_runs = n // ROWS_PER_TASK + 1
    cdef const int32_t *codes = &categories[0, 0] if n and n_nominal else NULL
    cdef Mixture mixture = mixture_of(blocks, 0, n_components, d, n_nominal)
    n_threads = min(n_threads, n_runs)
    cdef float[:, ::1] scratch = np.empty((n_threads, row_floats(&mixture)), np.float32)
    cdef Row row
    cdef float total
    cdef unsigned mode
    for task in prange(
        blocks.shape[0] * n_runs, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        mode, chain = flush_denormals(), task // n_runs
        mixture = mixture_of(blocks, chain, n_components, d, n_nominal)
        row = row_in(&scratch[threadid(), 0], &mixture)
        for i in range(task % n_runs * ROWS_PER_TASK, min((task % n_runs + 1) * ROWS_PER_TASK, n)):
            read_row(&row, &latent[i, 0], d)
            score_row(&row, &mixture, codes + i * n_nominal, 0)
            total = exponentiate(row.scores, row.scores, mixture.n_packs)
            for k in range(n_components):
                # Tiny weights would make denormal products, which are slow.
                out[i, chain, k] = row.scores[k] / total if row.scores[k] > 1e-12 else 0
        restore_denormals(mode)
    return result


def add_cumulative(
    float[:, ::1] out,
    const float[:, ::1] edges,
    const float[:, :] weights,
    const float[:, :] means,
    const float[:, :] deviations,
    int n_threads=1,
):
    """Add to `out` the mass that each cell's normal parts have below each of its edges, of which
    there are a multiple of 8."""
    cdef Py_ssize_t e, part, group
    cdef pack mass
    n_threads = min(n_threads, 1 + out.shape[0] // 1000)
    for e in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        for part in range(weights.shape[1]):
            if weights[e, part] < NEGLIGIBLE:
                continue
            for group in range(out.shape[1] // LANES):
                mass = load(&edges[e, group * LANES]) - every(means[e, part])
                mass = every(weights[e, part]) * cdf(mass / every(deviations[e, part]))
                store(&out[e, group * LANES], load(&out[e, group * LANES]) + mass)
