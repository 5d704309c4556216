# One row under every component of a mixture of Gaussians, with a component in each vector lane.
#
# With P a component's precision, o and m the row's observed and missing columns, and r the
# observed values less their means: L L' = P[m, m], and y = inverse(L) P[m, o] r. The missing values
# then have the mean -inverse(L') y about the component's, and the precision L L'.

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint64_t

from .gaussian cimport LANES, density, every, greater, load, pack, root_of, store


cdef extern from "gaussian.h" nogil:
    pack logarithm(pack x)

cdef enum:
    BLOCK = 8  # components whose parameters lie side by side, on every build


# A block of parameters has these items: the log of the weight times the root of det P; the d means;
# P, row by row; and the log of each category's share.
cdef struct Mixture:
    float *blocks
    Py_ssize_t n_components, n_packs, n_items, d, n_nominal


cdef struct Row:
    const float *values
    Py_ssize_t n_seen, n_gaps
    int32_t *seen
    int32_t *gaps
    int32_t *scored  # the packs that are not skipped
    float *residuals
    float *factors  # for each pack: P[:, o] r, y, and the triangle of L with its diagonal inverted
    float *scores  # the log of each component's weight times its likelihood


cdef inline float *parameters_of(const Mixture *mixture, Py_ssize_t component) noexcept nogil:
    cdef size_t place = component  # unsigned, which divides by a shift
    return mixture.blocks + (place // BLOCK) * mixture.n_items * BLOCK + place % BLOCK


cdef inline Py_ssize_t triangle(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) >> 1


cdef inline float *factors_of(const Row *row, Py_ssize_t group) noexcept nogil:
    """Where y starts."""
    cdef Py_ssize_t d = row.n_seen + row.n_gaps
    return row.factors + (d + group * (d + row.n_gaps + triangle(row.n_gaps))) * LANES


cdef inline void read_row(Row *row, const float *values, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    row.values, row.n_seen, row.n_gaps = values, 0, 0
    for j in range(d):
        row.seen[row.n_seen] = row.gaps[row.n_gaps] = j
        row.n_gaps += isnan(values[j]) != 0
        row.n_seen = j + 1 - row.n_gaps


cdef inline pack less_dot(
    pack total, const float *left, const float *right, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        total -= load(left + k * LANES) * load(right + k * LANES)
    return total


cdef inline void set_slopes(Row *row, const float *means, Py_ssize_t d, float *out) noexcept nogil:
    """The residuals r, and P[:, o] r. Four lines at a time share the loads of r."""
    cdef const float *lines
    cdef const float *column
    cdef const int32_t *seen = row.seen
    cdef float *residuals = row.residuals
    cdef pack residual, first, second, third, fourth
    cdef Py_ssize_t a, b, n_seen = row.n_seen
    for b in range(n_seen):
        store(residuals + b * LANES, every(row.values[seen[b]]) - load(means + seen[b] * BLOCK))
    if d < 4:
        for a in range(d):
            first = every(0)
            for b in range(n_seen):
                first += load(residuals + b * LANES) * load(means + (d + seen[b] * d + a) * BLOCK)
            store(out + a * LANES, first)
        return
    for a in range(0, d, 4):
        a = min(a, d - 4)  # the last four overlap those before
        lines = means + (d + a) * BLOCK
        first = second = third = fourth = every(0)
        for b in range(n_seen):
            residual, column = load(residuals + b * LANES), lines + seen[b] * d * BLOCK
            first += residual * load(column)
            second += residual * load(column + BLOCK)
            third += residual * load(column + 2 * BLOCK)
            fourth += residual * load(column + 3 * BLOCK)
        store(out + a * LANES, first)
        store(out + (a + 1) * LANES, second)
        store(out + (a + 2) * LANES, third)
        store(out + (a + 3) * LANES, fourth)


cdef inline void eliminate_gap(
    const Row *row, const float *line, Py_ssize_t a, Py_ssize_t d, float *y
) noexcept nogil:
    """Line a of L and item a of y, from that gap's line of P."""
    cdef float *other = y + row.n_gaps * LANES
    cdef float *own = other + triangle(a) * LANES
    cdef pack entry, diagonal = load(line + row.gaps[a] * BLOCK), pivot = diagonal
    cdef pack residual = load(y + (row.gaps[a] - d) * LANES)
    cdef Py_ssize_t b
    for b in range(a):
        entry = less_dot(load(line + row.gaps[b] * BLOCK), own, other, b)
        entry *= load(other + b * LANES)
        store(own + b * LANES, entry)
        pivot -= entry * entry
        residual -= entry * load(y + b * LANES)
        other += (b + 1) * LANES
    # Rounding must not take a pivot to zero.
    entry = every(1) / root_of(greater(pivot, every(1e-6) * diagonal))
    store(own + a * LANES, entry)
    store(y + a * LANES, residual * entry)


cdef inline pack log_likelihood(const Row *row, const float *y, pack distance) noexcept nogil:
    """Of the observed values, but for det P, given y, L and the distance r' P[o, o] r."""
    cdef const float *root = y + row.n_gaps * LANES
    cdef pack total = every(0), product = every(1)
    cdef Py_ssize_t a
    for a in range(row.n_gaps):
        distance -= load(y + a * LANES) * load(y + a * LANES)
        product *= load(root + (triangle(a) + a) * LANES)
        if a & 3 == 3:  # before the product can overflow
            total, product = total + logarithm(product), every(1)
    return total + logarithm(product) - every(0.5) * distance


cdef inline void score_row(
    Row *row, const Mixture *mixture, const int32_t *categories, uint64_t skipped
) noexcept nogil:
    """A pack whose bit is set in `skipped` gets no weight.

    Each step is taken for all the packs in turn, so that none waits for its own last result.
    """
    cdef Py_ssize_t group, a, j, k, n_scored = 0, d = mixture.d
    cdef const float *parameters
    cdef float *y
    cdef pack score, distance
    for group in range(mixture.n_packs):
        store(row.scores + group * LANES, every(-1e30))
        row.scored[n_scored] = group
        n_scored += (group >= 64) | (~skipped >> (group & 63) & 1)
    for k in range(n_scored):
        group = row.scored[k]
        y, distance = factors_of(row, group), every(0)
        set_slopes(row, parameters_of(mixture, group * LANES) + BLOCK, d, y - d * LANES)
        for a in range(row.n_seen):
            distance += load(row.residuals + a * LANES) * load(y + (row.seen[a] - d) * LANES)
        store(row.scores + group * LANES, distance)
    for a in range(row.n_gaps):
        for k in range(n_scored):
            group = row.scored[k]
            parameters = parameters_of(mixture, group * LANES) + (1 + d + row.gaps[a] * d) * BLOCK
            eliminate_gap(row, parameters, a, d, factors_of(row, group))
    for k in range(n_scored):
        group = row.scored[k]
        parameters = parameters_of(mixture, group * LANES)
        score = load(parameters)
        for j in range(mixture.n_nominal):
            if categories[j] >= 0:
                score += load(parameters + (1 + d + d * d + categories[j]) * BLOCK)
        score += log_likelihood(row, factors_of(row, group), load(row.scores + group * LANES))
        store(row.scores + group * LANES, score)


cdef inline float total_of(pack values) noexcept nogil:
    cdef float lanes[LANES]
    cdef float total = 0
    cdef Py_ssize_t k
    store(lanes, values)
    for k in range(LANES):
        total += lanes[k]
    return total


cdef inline float exponentiate(const float *scores, float *out, Py_ssize_t n_packs) noexcept nogil:
    """Write weights in proportion to exp(scores), and return their sum."""
    cdef float lanes[LANES]
    cdef pack weights, highest = load(scores), sums = every(0)
    cdef Py_ssize_t k
    for k in range(1, n_packs):
        highest = greater(highest, load(scores + k * LANES))
    store(lanes, highest)
    for k in range(1, LANES):
        lanes[0] = max(lanes[0], lanes[k])
    highest = every(lanes[0])
    for k in range(n_packs):
        weights = density(root_of(every(2) * (highest - load(scores + k * LANES))))
        store(out + k * LANES, weights)
        sums += weights
    return total_of(sums)


cdef inline bint is_light(const float *weights, float least) noexcept nogil:
    """Whether all of a pack's weights are below the least."""
    cdef Py_ssize_t k, n_heavy = 0
    for k in range(LANES):
        n_heavy += weights[k] >= least
    return n_heavy == 0


cdef inline Py_ssize_t row_floats(const Mixture *mixture) noexcept nogil:
    """The scratch that a Row needs, in whole cache lines."""
    cdef Py_ssize_t d = mixture.d
    cdef Py_ssize_t per_pack = 1 + 2 * d + triangle(d)
    return (2 * d + mixture.n_packs + (d + mixture.n_packs * per_pack) * LANES + 47) // 16 * 16


cdef inline Row row_in(float *scratch, const Mixture *mixture) noexcept nogil:
    cdef Row row
    cdef Py_ssize_t d = mixture.d
    row.values, row.n_seen, row.n_gaps = NULL, 0, 0
    row.scores = <float *>((<size_t>scratch + 63) // 64 * 64)
    row.residuals = row.scores + mixture.n_packs * LANES
    row.factors = row.residuals + d * LANES
    row.seen = <int32_t *>(row.factors + mixture.n_packs * (2 * d + triangle(d)) * LANES)
    row.gaps = row.seen + d
    row.scored = row.gaps + d
    return row


cdef inline Mixture mixture_of(
    const float[:, :, :, ::1] blocks, Py_ssize_t chain, Py_ssize_t n_components, Py_ssize_t d,
    Py_ssize_t n_nominal,
) noexcept nogil:
    cdef Mixture mixture
    mixture.blocks = <float *>&blocks[chain, 0, 0, 0]
    mixture.n_components, mixture.n_packs = n_components, (n_components + LANES - 1) // LANES
    mixture.n_items, mixture.d, mixture.n_nominal = blocks.shape[2], d, n_nominal
    return mixture
