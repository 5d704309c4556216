"""Sweeps of many chains of a mixture of Gaussians. One thread runs a chain from end to end."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport log, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from .gaussian cimport LANES, first_of, quantile, store, uniform
from .mixture_rows cimport (
    BLOCK,
    Mixture,
    Row,
    exponentiate,
    factors_of,
    is_light,
    mixture_of,
    parameters_of,
    read_row,
    row_floats,
    row_in,
    score_row,
    triangle,
)
from .simd cimport flush_denormals, mix64, restore_denormals

cdef double MEAN_STRENGTH = 0.02  # in rows: how much a mean is pulled to zero
cdef float LIGHT = 2e-3  # where the heaviest component has 0.4
cdef uint64_t EVERY_EIGHTH = 0x0101010101010101


cdef struct Prior:
    double strength, ridge, jitter, concentration, category_strength
    const int64_t *category_offsets


cdef inline double draw_uniform(uint64_t *stream) noexcept nogil:
    stream[0] = mix64(stream[0])
    return ((stream[0] >> 12) + 0.5) / 4503599627370496.0


cdef inline double draw_normal(uint64_t *stream) noexcept nogil:
    stream[0] = mix64(stream[0])
    return first_of(quantile(uniform(stream[0], 0)))


cdef double draw_gamma(double shape, uint64_t *stream) noexcept nogil:
    """By the method of Marsaglia and Tsang (2000)."""
    cdef double x, cube, base = shape - 1.0 / 3
    if shape < 1:
        x = draw_gamma(shape + 1, stream)
        return max(x * pow(draw_uniform(stream), 1 / shape), 1e-30)
    while True:
        x = draw_normal(stream)
        cube = pow(1 + x / sqrt(9 * base), 3)
        if cube > 0 and log(draw_uniform(stream)) < x * x / 2 + base * (1 - cube + log(cube)):
            return base * cube


cdef inline int32_t draw_row(
    Row *row, const Mixture *mixture, uint64_t stream, float *noise, float *filled
) noexcept nogil:
    """Draw a scored row's component, which is returned, and then its gaps."""
    cdef float left = exponentiate(row.scores, row.scores, mixture.n_packs) * draw_uniform(&stream)
    cdef Py_ssize_t a, b, k = 0
    for a in range(mixture.n_components):
        if row.scores[a] > 1e-20:  # so that rounding cannot pick a component that was skipped
            k, left = a, left - row.scores[a]
            if left <= 0:
                break
    cdef const float *means = parameters_of(mixture, k) + BLOCK
    cdef const float *y = factors_of(row, k // LANES) + k % LANES
    cdef const float *own
    for a in range((row.n_gaps + LANES - 1) // LANES):
        store(noise + a * LANES, quantile(uniform(mix64(stream), a * LANES)))
    for a in range(row.n_gaps - 1, -1, -1):
        own = y + (row.n_gaps + triangle(a)) * LANES
        noise[a] = (noise[a] - y[a * LANES]) * own[a * LANES]
        for b in range(a):
            noise[b] -= own[b * LANES] * noise[a]
        filled[row.gaps[a]] = means[row.gaps[a] * BLOCK] + noise[a]
    return k


cdef inline uint64_t light_packs(const Row *row, const Mixture *mixture) noexcept nogil:
    """A bit for each pack that had next to no weight when the row was drawn."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t group
    for group in range(min(mixture.n_packs, 64)):
        bits |= <uint64_t>is_light(row.scores + group * LANES, LIGHT) << group
    return bits


cdef inline void add_row(
    double *sums, const float *values, const int32_t *categories, const Mixture *mixture,
    double weight, double *wide,
) noexcept nogil:
    """A component's sums have the items of its parameters: count, sums, products, categories."""
    cdef Py_ssize_t a, b, d = mixture.d
    cdef double scaled
    cdef double *line
    sums[0] += weight
    for a in range(d):
        wide[a] = values[a]
        sums[1 + a] += weight * wide[a]
    for a in range(d):
        line, scaled = sums + 1 + d + a * d, weight * wide[a]
        for b in range(a + 1):
            line[b] += scaled * wide[b]
    for a in range(mixture.n_nominal):
        if categories[a] >= 0:
            sums[1 + d + d * d + categories[a]] += weight


cdef inline void add_scatter(double *out, const double *sums, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef double mean
    for a in range(d):
        mean = sums[1 + a] / max(sums[0], 1e-9)
        for b in range(a + 1):
            out[a * d + b] += sums[1 + d + a * d + b] - mean * sums[1 + b]


cdef inline void invert_root(double *matrix, double *inverse, Py_ssize_t d) noexcept nogil:
    """Overwrite a lower triangle with its Cholesky factor, and write the factor's inverse."""
    cdef Py_ssize_t a, b, k
    cdef double total
    for a in range(d):
        memset(inverse + a * d, 0, d * sizeof(double))
        for b in range(a + 1):
            total = matrix[a * d + b]
            for k in range(b):
                total -= matrix[a * d + k] * matrix[b * d + k]
            matrix[a * d + b] = total * inverse[b * d + b] if b < a else sqrt(max(total, 1e-12))
        inverse[a * d + a] = 1 / matrix[a * d + a]
        for k in range(a):
            total = matrix[a * d + k] * inverse[a * d + a]
            for b in range(k + 1):
                inverse[a * d + b] -= total * inverse[k * d + b]


cdef inline void perturb_root(
    double *root, Py_ssize_t d, double n, uint64_t *stream
) noexcept nogil:
    """From the root of a precision to that of a Wishart draw which has it as its mean, and
    n degrees of freedom, by Bartlett's decomposition."""
    cdef Py_ssize_t a, b, k
    cdef double factor
    for a in range(d - 1, -1, -1):
        factor = sqrt(2 * draw_gamma((n - (d - 1 - a)) / 2, stream) / n)
        for b in range(a + 1):
            root[a * d + b] *= factor
        for k in range(a):
            factor = draw_normal(stream) / sqrt(n)
            for b in range(k + 1):
                root[a * d + b] += factor * root[k * d + b]


cdef void set_gaussian(
    float *out, const double *sums, const double *pooled, const Prior *prior, Py_ssize_t d,
    uint64_t *stream, double *matrix,
) noexcept nogil:
    """A component's weight, mean and precision: drawn if there is a stream, else their means."""
    cdef double *root = matrix + d * d
    cdef double *noise = root + d * d
    cdef double n = max(sums[0] + prior.strength, 1e-3), weight = sums[0] + prior.concentration
    cdef double score, entry
    cdef Py_ssize_t a, b, k
    for a in range(d * d):
        matrix[a] = (n - sums[0]) * pooled[a]
    add_scatter(matrix, sums, d)
    for a in range(d):
        for b in range(a + 1):
            matrix[a * d + b] /= n
        matrix[a * d + a] += prior.jitter
    invert_root(matrix, root, d)
    if stream:
        perturb_root(root, d, max(n, d + 1), stream)
        weight = draw_gamma(weight, stream)
    score = log(weight)
    memset(matrix, 0, d * d * sizeof(double))
    for k in range(d):
        noise[k] = draw_normal(stream) / sqrt(sums[0] + MEAN_STRENGTH) if stream else 0
        for a in range(k):
            noise[k] -= root[k * d + a] * noise[a]
        noise[k] /= root[k * d + k]
        out[(1 + k) * BLOCK] = sums[1 + k] / (sums[0] + MEAN_STRENGTH) + noise[k]
        score += log(root[k * d + k])
        for a in range(k + 1):
            entry = root[k * d + a]
            for b in range(a + 1):
                matrix[a * d + b] += entry * root[k * d + b]
    out[0] = score
    for a in range(d):
        for b in range(a + 1):
            out[(1 + d + a * d + b) * BLOCK] = out[(1 + d + b * d + a) * BLOCK] = matrix[a * d + b]


cdef void set_shares(
    const Mixture *mixture, const double *sums, Py_ssize_t first, Py_ssize_t stop,
    const Prior *prior, uint64_t *stream, double *overall,
) noexcept nogil:
    """Each component's shares of one column's categories, which are the items first to stop."""
    cdef double *own = overall + stop - first
    cdef double total, n = 0
    cdef Py_ssize_t c, k
    for c in range(stop - first):
        overall[c] = 0.1
        for k in range(mixture.n_components):
            overall[c] += sums[k * mixture.n_items + first + c]
        n += overall[c]
    for k in range(mixture.n_components):
        total = 0
        for c in range(stop - first):
            own[c] = sums[k * mixture.n_items + first + c]
            own[c] += prior.category_strength * overall[c] / n
            if stream:
                own[c] = draw_gamma(own[c], stream)
            total += own[c]
        for c in range(stop - first):
            parameters_of(mixture, k)[(first + c) * BLOCK] = log(own[c] / total)


cdef inline void shrink_correlations(double *matrix, Py_ssize_t d, double share) noexcept nogil:
    """Move each correlation in a lower triangle that share of the way to the mean of them all."""
    cdef Py_ssize_t a, b
    cdef double target, mean = 0
    for a in range(d):
        for b in range(a):
            mean += matrix[a * d + b] / sqrt(matrix[a * d + a] * matrix[b * d + b])
    mean /= max(triangle(d - 1), 1)
    for a in range(d):
        for b in range(a):
            target = mean * sqrt(matrix[a * d + a] * matrix[b * d + b])
            matrix[a * d + b] += share * (target - matrix[a * d + b])


cdef void set_parameters(
    const Mixture *mixture, const double *sums, const Prior *prior, uint64_t *stream, double *pooled
) noexcept nogil:
    cdef Py_ssize_t a, k, d = mixture.d, first = 1 + d + d * d
    cdef double n = 0
    memset(pooled, 0, d * d * sizeof(double))
    for k in range(mixture.n_components):
        add_scatter(pooled, sums + k * mixture.n_items, d)
        n += max(sums[k * mixture.n_items] - 1, 0)
    for a in range(d):
        pooled[a * d + a] += 1e-3
    shrink_correlations(pooled, d, prior.ridge / (n + prior.ridge + 1e-3))
    for a in range(d * d):
        pooled[a] /= n + 1e-3
    for k in range(mixture.n_components):
        set_gaussian(
            parameters_of(mixture, k), sums + k * mixture.n_items, pooled, prior, d, stream,
            pooled + d * d,
        )
    for a in range(mixture.n_nominal):
        set_shares(
            mixture, sums, first + prior.category_offsets[a], first + prior.category_offsets[a + 1],
            prior, stream, pooled,
        )


cdef void sort_by_label(
    const int32_t *labels, Py_ssize_t n, Py_ssize_t n_components, int32_t *order
) noexcept nogil:
    """Rows of one component read the same parameters and sums, which then stay in the cache."""
    cdef int32_t *starts = order + n
    cdef Py_ssize_t i
    memset(starts, 0, (n_components + 1) * sizeof(int32_t))
    for i in range(n):
        starts[labels[i] + 1] += 1
    for i in range(n_components):
        starts[i + 1] += starts[i]
    for i in range(n):
        order[starts[labels[i]]] = i
        starts[labels[i]] += 1


def sweep(
    float[:, :, :, ::1] blocks,
    double[:, :, ::1] sums,
    float[:, :, ::1] filled,
    int32_t[:, ::1] labels,
    uint64_t[:, ::1] skipped,
    const float[:, ::1] latent,
    const int32_t[:, ::1] categories,
    const int64_t[::1] category_offsets,
    const uint8_t[:, ::1] is_used,
    const uint64_t[::1] seeds,
    given_prior,
    Py_ssize_t first_sweep,
    Py_ssize_t n_sweeps,
    double memory,
    bint draws_parameters,
    int n_threads=1,
):
    """Update the first five arrays, each of which has a line for each chain.

    A sweep draws each used row's component and gaps, and then sets the parameters from `sums`, of
    which the share `memory` is kept from before. Sweep 0 takes the rows as they are.

    Unless the parameters are drawn, a row looks only at every eighth sweep at the packs of
    components that had next to no weight for it, which `skipped` marks.
    """
    cdef Py_ssize_t chain, step, place, i, k, n = latent.shape[0], d = latent.shape[1]
    cdef Py_ssize_t n_components = sums.shape[1], n_nominal = categories.shape[1]
    cdef const int32_t *codes = &categories[0, 0] if n_nominal else NULL
    cdef Mixture mixture = mixture_of(blocks, 0, n_components, d, n_nominal)
    cdef Py_ssize_t size = row_floats(&mixture)
    n_threads = min(n_threads, blocks.shape[0], 1 + n * n_sweeps * mixture.n_packs // 1000)
    cdef float[:, ::1] scratch = np.empty((n_threads, size + d + 4 * LANES), np.float32)
    cdef double[:, ::1] wide = np.empty((n_threads, 3 * mixture.n_items + 16))
    cdef int32_t[:, ::1] order = np.empty((n_threads, n + n_components + 1), np.int32)
    cdef Prior prior = Prior(
        given_prior.strength, given_prior.ridge, given_prior.jitter, given_prior.concentration,
        given_prior.category_strength, &category_offsets[0],
    )
    cdef Row row
    cdef uint64_t stream, bits
    cdef unsigned mode
    cdef double *own
    cdef float *noise
    for chain in prange(blocks.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        mode, own = flush_denormals(), &sums[chain, 0, 0]
        mixture = mixture_of(blocks, chain, n_components, d, n_nominal)
        row = row_in(&scratch[threadid(), 0], &mixture)
        noise = &scratch[threadid(), size]
        for step in range(first_sweep, first_sweep + n_sweeps):
            stream = mix64(mix64(seeds[chain]) + step)
            for k in range(n_components * mixture.n_items):
                own[k] = own[k] * memory
            sort_by_label(&labels[chain, 0], n, n_components, &order[threadid(), 0])
            for place in range(n):
                i = order[threadid(), place]
                if not is_used[chain, i]:
                    continue
                if step > 0:
                    read_row(&row, &latent[i, 0], d)
                    bits = skipped[chain, i] & ~(EVERY_EIGHTH << (step + i) % 8)
                    bits = 0 if draws_parameters else bits
                    score_row(&row, &mixture, codes + i * n_nominal, bits)
                    labels[chain, i] = draw_row(
                        &row, &mixture, stream + 1 + i, noise, &filled[chain, i, 0]
                    )
                    skipped[chain, i] = light_packs(&row, &mixture)
                add_row(
                    &sums[chain, labels[chain, i], 0], &filled[chain, i, 0], codes + i * n_nominal,
                    &mixture, 1 - memory, &wide[threadid(), 0],
                )
            set_parameters(
                &mixture, own, &prior, &stream if draws_parameters else NULL, &wide[threadid(), 0]
            )
        restore_denormals(mode)
