"""What one set of columns adds to the totals of a cell."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint64_t

from .gram cimport (
    MAX_RANK, MAX_SUMS, N_ROWS, RESIDUAL, SLOPES, WEIGHT, choose, fit_size, inverse_form,
    move_last, regress, sums_size,
)
from .overlap cimport Lines, Overlap, Target, intersect, sum_common
from .simd cimport mix64

# A cell's totals. All but MINORS add up a quantity of each set, times the set's total of q * q.
cdef enum:
    ONE
    ESTIMATE
    SQUARE  # of the estimate
    SCATTER  # of the minors' own estimates around their set's
    BIAS
    NOISE  # the variance of the regression's error
    MINORS
    N_TOTALS


cdef struct Job:
    int size, border, rank  # a set's columns, its column of ones if any, and both together
    bint detailed, skip_target
    Py_ssize_t n_cols, n_minors, n_sampled, n_remembered, n_marks
    double max_sets
    uint64_t seed
    const double *table
    const int64_t *places
    Lines lines, targets, queries
    const int32_t *cell_rows
    const int32_t *cell_cols
    const double *own


cdef struct Work:
    int32_t col
    Target target
    Overlap overlap
    double *pairs
    int32_t *cols  # those of the cell's row that may be in a set
    double *values
    int32_t *position  # of each column among them, from 1
    uint64_t *keys  # of the regressions remembered in `fits`
    double *fits
    int32_t *family  # the first n_family sets drawn from all columns for this target
    Py_ssize_t n_family
    uint64_t *marks  # the keys of the sets drawn for this cell


cdef inline void add_fit(
    const Job *job, const double *fit, const double *x, double own, double *totals
) noexcept nogil:
    """Add one set's minors. A row that is itself in the sums, with value `own`, is taken out."""
    cdef int a, rank = job.rank
    cdef double weight = fit[WEIGHT], n = fit[N_ROWS] - (not isnan(own)), residual = fit[RESIDUAL]
    cdef double estimate = 0, leverage = 0, gain = 1, noise
    cdef double noisy_slopes[MAX_RANK]
    if job.detailed:
        totals[MINORS] += choose(n, rank)
    if weight == 0 or n < rank:
        return
    for a in range(rank):
        estimate += x[a] * fit[SLOPES + a]
    if job.detailed or not isnan(own):
        leverage = inverse_form(fit, rank, x, x)
    if not isnan(own):
        if leverage > 1 - 1e-7:
            return
        weight *= 1 - leverage
        residual = max(residual - (own - estimate) * (own - estimate) / (1 - leverage), 0.0)
        leverage /= 1 - leverage
        estimate -= leverage * (own - estimate)
    totals[ONE] += weight
    totals[ESTIMATE] += weight * estimate
    if job.detailed:
        for a in range(rank):
            noisy_slopes[a] = fit[SLOPES + a] if a >= job.border else 0
            gain += noisy_slopes[a] * noisy_slopes[a]
        noise = residual / max(n - rank, 1.0)
        totals[SQUARE] += weight * estimate * estimate
        totals[SCATTER] += weight * residual * leverage
        totals[NOISE] += weight * noise * (1 + leverage)
        # Noise in the set's own columns flattens the slopes.
        noise *= (n - rank + 1) / gain
        totals[BIAS] -= weight * noise * inverse_form(fit, rank, x, noisy_slopes)


cdef inline void solve_set(
    const Job *job, Work *work, const int32_t *cols, double *fit
) noexcept nogil:
    cdef double sums[MAX_SUMS]
    cdef int a, position = 0, rank = job.rank
    cdef Py_ssize_t line = 0
    if job.table != NULL:
        for a in range(job.size):
            position += cols[a] < work.col
            line += job.places[(a + (cols[a] > work.col)) * job.n_cols + cols[a]]
        line += job.places[position * job.n_cols + work.col]
        move_last(job.table + line * sums_size(rank), rank, position + job.border, sums)
    elif rank == 1:
        regress(work.pairs + 4 * <Py_ssize_t>cols[0], 1, fit)
        return
    else:
        sums[0] = intersect(&work.overlap, cols, job.size)
        if sums[0] >= rank:
            sum_common(&work.overlap, &work.target, cols, rank, job.border, sums)
    regress(sums, rank, fit)


cdef inline uint64_t read_set(
    const Job *job, const Work *work, const int32_t *at, int32_t *cols, double *x
) noexcept nogil:
    """The columns and values at these positions, and a key for them with this target."""
    cdef uint64_t key = work.col
    cdef int a
    x[0] = 1
    for a in range(job.size):
        cols[a], x[a + job.border] = work.cols[at[a]], work.values[at[a]]
        key = key * 0x9E3779B97F4A7C15ULL + cols[a]
    return mix64(key)


cdef inline const double *recall(
    const Job *job, Work *work, uint64_t key, uint64_t number, const int32_t *cols
) noexcept nogil:
    """A set's regression. Sets with consecutive numbers never push each other out."""
    cdef Py_ssize_t slot = number & (job.n_remembered - 1)
    cdef double *fit = work.fits + slot * fit_size(job.rank)
    if work.keys[slot] != key:
        work.keys[slot] = key
        solve_set(job, work, cols, fit)
    return fit
