"""The passes of the Bayesian ordinal model over the entries.

A line is a row or a column; its entries name lines of the other side. Entry e lies between
cuts[segments[e]] and the next cut: at fractions[e] of the way, or anywhere if that is NaN or
there are no fractions. `others` and `segments` end in 8 spare zeros, and factors are a multiple
of 8 wide.
"""

import numpy as np

from discretemc._utils.arrays import aligned_zeros

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .conditionals cimport draw_block, draw_gamma, explain, padded
from .gaussian cimport (
    LANES, cdf, density, every, flipped, greater, lesser, load, pack, quantile,
    root_of, store, tail, uniform
)
from .lanes cimport first8, sum_each
from .simd cimport (
    f32x8, flush_denormals, load8, mix64, prefetch, restore_denormals, splat8, store8, sum8
)

cdef enum:
    BATCH = 128  # entries whose intermediate values stay on the stack
    WIDEST = 512
    FURTHEST = 9  # deviations
    CACHED_FLOATS = 1 << 19
    FIXED_POINT = 4096

MOST_WIDTH = WIDEST

cdef struct Pass:
    const int64_t *offsets
    const int32_t *others
    const int32_t *segments
    const float *fractions
    const float *cuts
    const float *design
    const float *other_precision
    Py_ssize_t width
    bint is_design_large

cdef struct Move:
    Py_ssize_t n_free
    bint scales_prior
    float step, jitter, shape, rate, most_precision

cdef struct Batch:
    float score[BATCH]
    float low[BATCH]
    float high[BATCH]


cdef Pass open_pass(
    lines, const float[::1] cuts, const float[:, ::1] design, const float[::1] other_precision
):
    cdef const int64_t[::1] offsets = lines.offsets
    cdef const int32_t[::1] others = lines.others, segments = lines.segments
    cdef const float[::1] fractions = lines.fractions
    cdef Pass p
    p.offsets, p.others, p.segments, p.fractions = &offsets[0], &others[0], &segments[0], NULL
    if fractions.shape[0]:
        p.fractions = &fractions[0]
    p.cuts, p.design, p.other_precision = &cuts[0], &design[0, 0], &other_precision[0]
    p.width = design.shape[1]
    p.is_design_large = design.shape[0] * design.shape[1] > CACHED_FLOATS
    return p


cdef inline void read_batch(
    const Pass *p, int64_t first, Py_ssize_t n, const float *factors, Batch *batch, float *weights,
    float *packed, Py_ssize_t stride,
) noexcept nogil:
    """The score, bounds and other line's precision of n entries. The padding has no weight.

    Block b of entry e's partner is copied to packed[8 * (b * stride + e)], so that the passes over
    one block read memory in order.
    """
    cdef const int32_t *others = p.others + first
    cdef const int32_t *segments = p.segments + first
    cdef const float *partners[8]
    cdef f32x8 sums[8]
    cdef f32x8 own, partner
    cdef Py_ssize_t e, k, group, block, width = p.width
    if p.is_design_large:
        for e in range(n):
            prefetch(p.other_precision + others[e])
            for block in range((width + 15) >> 4):
                prefetch(p.design + others[e] * width + 16 * block)
    store8(weights + padded(n) - 8, splat8(0))
    store8(batch.low + padded(n) - 8, splat8(0))
    store8(batch.high + padded(n) - 8, splat8(0))
    for e in range(n):
        weights[e] = p.other_precision[others[e]]
        batch.low[e] = p.cuts[segments[e]]
        batch.high[e] = p.cuts[segments[e] + 1]
    for group in range(padded(n) >> 3):
        for k in range(8):
            partners[k] = p.design + others[8 * group + k] * width
            sums[k] = splat8(0)
        for block in range(width >> 3):
            own = load8(factors + 8 * block)
            for k in range(8):
                partner = load8(partners[k] + 8 * block)
                sums[k] += own * partner
                if packed != NULL:
                    store8(packed + 8 * (block * stride + 8 * group + k), partner)
        store8(batch.score + 8 * group, sum_each(sums))


cdef inline bint pin_exact_entries(Batch *batch, const float *fractions, int n) noexcept nogil:
    """Close the bounds on each value that is known exactly. Returns whether all are."""
    cdef int e, n_exact = 0
    cdef float value, low, high
    for e in range(n):
        low, high = batch.low[e], batch.high[e]
        value = low + fractions[e] * (high - low)
        batch.low[e] = value if value == value else low
        batch.high[e] = value if value == value else high
        n_exact += value == value
    return n_exact == n


cdef inline void draw_truncated(
    Batch *batch, Py_ssize_t n, const float *weights, float precision, uint64_t key,
    uint32_t position, float *residuals,
) noexcept nogil:
    """Normal residuals that put each latent value within its bounds, by inversion.

    Each interval is mirrored into the lower tail, where floats are finest; one too far out even
    for that is moved in, and the draw moved back. Short loops let the processor overlap rounds.
    """
    cdef float shares[BATCH]
    cdef pack root, low, high, center, far, near, shift, below
    cdef Py_ssize_t k, e
    for k in range(n // LANES):
        e = k * LANES
        root = root_of(greater(load(weights + e) * every(precision), every(1e-12)))
        low = (load(batch.low + e) - load(batch.score + e)) * root
        high = (load(batch.high + e) - load(batch.score + e)) * root
        center = every(0) - low - high
        store(batch.low + e, lesser(flipped(low, center), flipped(high, center)))
        store(batch.high + e, greater(flipped(low, center), flipped(high, center)))
        store(batch.score + e, flipped(every(1) / root, center))
        store(shares + e, uniform(key, position + e))
    for k in range(n // LANES):
        e = k * LANES
        far, near = load(batch.low + e), load(batch.high + e)
        shift = greater(every(-FURTHEST) - near, every(0))
        below = tail(far + shift)
        store(shares + e, below + load(shares + e) * (cdf(near + shift) - below))
    for k in range(n // LANES):
        e = k * LANES
        far, near = load(batch.low + e), load(batch.high + e)
        center = quantile(load(shares + e)) - greater(every(-FURTHEST) - near, every(0))
        store(residuals + e, lesser(greater(center, far), near) * load(batch.score + e))


cdef inline float draw_residuals(
    const Pass *p, int64_t first, Py_ssize_t n, const float *factors, float precision,
    uint64_t key, float *weights, float *residuals, float *packed,
) noexcept nogil:
    """Draw each entry's latent value less its score. Returns their weighted sum of squares."""
    cdef Batch batch
    cdef Py_ssize_t start = 0
    cdef int e, size
    cdef f32x8 residual, squares = splat8(0)
    while start < n:
        size = min(n - start, BATCH)
        read_batch(p, first + start, size, factors, &batch, weights, packed + 8 * start, padded(n))
        if p.fractions != NULL and pin_exact_entries(&batch, p.fractions + first + start, size):
            for e in range(padded(size)):
                residuals[e] = batch.low[e] - batch.score[e]
        else:
            draw_truncated(&batch, padded(size), weights, precision, key, start, residuals)
        for e in range(padded(size) >> 3):
            residual = load8(residuals + 8 * e)
            squares += load8(weights + 8 * e) * residual * residual
        start, weights, residuals = start + BATCH, weights + BATCH, residuals + BATCH
    return sum8(squares)


cdef float draw_line(
    const Pass *p, const Move *move, Py_ssize_t line, uint64_t key,
    float *factors, const float *prior_mean, float precision, float *scratch,
) noexcept nogil:
    """Draw a line's latent values, precision and factors in turn. Returns the precision."""
    cdef int64_t first = p.offsets[line]
    cdef Py_ssize_t block = 0, n = p.offsets[line + 1] - first
    cdef float *weights = scratch
    cdef float *residuals = scratch + padded(n)
    cdef float *packed = scratch + 2 * padded(n)
    cdef float normals[WIDEST]
    cdef uint64_t normal_key = mix64(key)
    cdef int k
    cdef f32x8 own, change
    for k in range(p.width // LANES):
        store(normals + k * LANES, quantile(uniform(normal_key, k * LANES)))
    cdef float squares = draw_residuals(
        p, first, n, factors, precision, key, weights, residuals, packed
    )
    cdef float shape = move.shape + 0.5 * n, jitter = move.jitter
    if move.scales_prior:
        shape += 0.5 * move.n_free
        for k in range(move.n_free):
            squares += (factors[k] - prior_mean[k]) * (factors[k] - prior_mean[k])
    # The last factor is never free, so its normal is spare.
    precision = draw_gamma(shape, normals[p.width - 1], mix64(normal_key))
    precision = min(precision / (move.rate + 0.5 * squares), move.most_precision)
    if move.scales_prior:
        jitter /= sqrt(precision)
    while block < move.n_free:
        own = load8(factors + block)
        change = draw_block(
            packed + block * padded(n), n, weights, residuals,
            1 if move.scales_prior else precision,
            own - load8(prior_mean + block), first8(move.n_free - block),
            load8(normals + block) * splat8(jitter), move.step,
        )
        store8(factors + block, own + change)
        if block + 8 < move.n_free:
            explain(packed + block * padded(n), n, change, residuals)
        block += 8
    return precision


def draw_lines(
    lines,
    const float[:, ::1] factors,
    const float[:, ::1] prior_means,
    const float[::1] precision,
    const float[:, ::1] design,
    const float[::1] other_precision,
    const float[::1] cuts,
    Move move,
    uint64_t key,
    int n_threads=1,
):
    """The factors and precisions after one Gibbs step for each line that has entries.

    The first `n_free` factors have the prior Normal(prior_means, identity) and the precision has
    Gamma(shape, rate); with `scales_prior` it is the prior's precision as well.
    Factors move `step` of the way to their conditional mean, with `jitter` times its noise:
    exact when (1 - step)^2 + jitter^2 = 1.
    """
    cdef Pass p = open_pass(lines, cuts, design, other_precision)
    cdef const uint64_t[::1] streams = lines.streams
    cdef const int64_t[::1] tasks = lines.tasks
    cdef Py_ssize_t task, line
    cdef unsigned mode
    n_threads = max(1, min(n_threads, (tasks.shape[0] - 1) // 2))
    result = np.empty_like(factors), np.array(precision)
    cdef float[:, ::1] new_factors = result[0]
    cdef float[::1] new_precision = result[1]
    cdef Py_ssize_t size = (2 + p.width) * padded(lines.longest) + 16
    cdef float[:, ::1] scratch = aligned_zeros(n_threads, size)
    for task in prange(tasks.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic"):
        mode = flush_denormals()
        for line in range(tasks[task], tasks[task + 1]):
            memcpy(&new_factors[line, 0], &factors[line, 0], p.width * sizeof(float))
            if p.offsets[line + 1] > p.offsets[line]:
                new_precision[line] = draw_line(
                    &p, &move, line, mix64(key ^ streams[line]), &new_factors[line, 0],
                    &prior_means[line, 0], precision[line], &scratch[threadid(), 0],
                )
        restore_denormals(mode)
    return result


cdef void add_cut_terms(
    const Pass *p, int64_t first, int n, const float *factors, float precision, int64_t *totals
) noexcept nogil:
    cdef Batch batch
    cdef float weights[BATCH]
    cdef float by_low[BATCH]
    cdef float by_high[BATCH]
    cdef float low_low[BATCH]
    cdef float high_high[BATCH]
    cdef float low_high[BATCH]
    cdef pack roots, low, high, center, far, near, mass, at_low, at_high, both
    cdef float share, weight, pull
    cdef int64_t *total
    cdef Py_ssize_t e, k
    read_batch(p, first, n, factors, &batch, weights, NULL, 0)
    for k in range(padded(n) // LANES):
        e = k * LANES
        roots = root_of(load(weights + e) * every(precision))
        low = (load(batch.low + e) - load(batch.score + e)) * roots
        high = (load(batch.high + e) - load(batch.score + e)) * roots
        # An entry that is far from its interval pulls as if it were 6 deviations away.
        center = greater(low - every(6), every(0)) + lesser(high + every(6), every(0))
        low, high = low - center, high - center
        center = every(0) - low - high
        far = lesser(flipped(low, center), flipped(high, center))
        near = cdf(greater(flipped(low, center), flipped(high, center)))
        mass = greater(near - tail(far), every(1e-4) * near)
        at_low, at_high = roots * density(low) / mass, roots * density(high) / mass
        both = at_low * at_high
        store(by_low + e, every(0) - at_low)
        store(by_high + e, at_high)
        store(low_high + e, every(0) - both)
        store(low_low + e, greater(at_low * (at_low - roots * low), both))
        store(high_high + e, greater(at_high * (at_high + roots * high), both))
    for e in range(n if p.fractions != NULL else 0):
        share = p.fractions[first + e]
        if share == share:
            weight = precision * weights[e]
            pull = weight * (batch.score[e] - batch.low[e] - share * (batch.high[e] - batch.low[e]))
            by_low[e], by_high[e] = pull * (1 - share), pull * share
            low_low[e], high_high[e] = weight * (1 - share) * (1 - share), weight * share * share
            low_high[e] = weight * share * (1 - share)
    for e in range(n):
        total = totals + 3 * p.segments[first + e]
        total[0] += <int64_t>(FIXED_POINT * by_low[e])
        total[1] += <int64_t>(FIXED_POINT * low_low[e])
        total[2] += <int64_t>(FIXED_POINT * low_high[e])
        total[3] += <int64_t>(FIXED_POINT * by_high[e])
        total[4] += <int64_t>(FIXED_POINT * high_high[e])


def cut_derivatives(
    lines,
    const float[:, ::1] factors,
    const float[::1] precision,
    const float[:, ::1] design,
    const float[::1] other_precision,
    const float[::1] cuts,
    int n_threads=1,
):
    """For each cut, the log likelihood's slope, and its curvature with itself and the next cut.

    The sums are exact multiples of 1 / 4096, so they do not depend on the order of the lines.
    """
    cdef Pass p = open_pass(lines, cuts, design, other_precision)
    cdef const int64_t[::1] tasks = lines.tasks
    cdef Py_ssize_t task, line
    cdef int64_t first, end
    cdef unsigned mode
    n_threads = max(1, min(n_threads, (tasks.shape[0] - 1) // 2))
    result = np.zeros((n_threads, cuts.shape[0] + 8, 3), np.int64)
    cdef int64_t[:, :, ::1] totals = result
    for task in prange(tasks.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic"):
        mode = flush_denormals()
        for line in range(tasks[task], tasks[task + 1]):
            first, end = p.offsets[line], p.offsets[line + 1]
            while first < end:
                add_cut_terms(
                    &p, first, min(end - first, BATCH), &factors[line, 0], precision[line],
                    &totals[threadid(), 0, 0],
                )
                first = first + BATCH
        restore_denormals(mode)
    return result.sum(axis=0)[: cuts.shape[0]] / <double>FIXED_POINT


cdef inline void add_rows(
    const float *values, Py_ssize_t width, const int32_t *rows, Py_ssize_t n, float *total
) noexcept nogil:
    """Eight rows at a time, so that their misses of the cache overlap."""
    cdef const float *partners[8]
    cdef Py_ssize_t e, k, group, block
    cdef f32x8 lanes
    for group in range(n >> 3):
        for k in range(8):
            partners[k] = values + rows[8 * group + k] * width
        for block in range(width >> 3):
            lanes = load8(total + 8 * block)
            for k in range(8):
                lanes += load8(partners[k] + 8 * block)
            store8(total + 8 * block, lanes)
    for e in range(n & -8, n):
        for k in range(width):
            total[k] += values[rows[e] * width + k]


def sum_partners(lines, const float[:, ::1] values, int n_threads=1):
    """For each line, the sum of the rows of `values` that its entries name."""
    cdef const int64_t[::1] offsets = lines.offsets, tasks = lines.tasks
    cdef const int32_t[::1] others = lines.others
    result = np.zeros((offsets.shape[0] - 1, values.shape[1]), np.float32)
    cdef float[:, ::1] sums = result
    cdef Py_ssize_t task, line
    n_threads = max(1, min(n_threads, (tasks.shape[0] - 1) // 2))
    for task in prange(tasks.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic"):
        for line in range(tasks[task], tasks[task + 1]):
            add_rows(
                &values[0, 0], values.shape[1], &others[offsets[line]],
                offsets[line + 1] - offsets[line], &sums[line, 0],
            )
    return result
