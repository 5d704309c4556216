# Draws of one line's precision, and of eight of its factors, given its latent values.

from libc.math cimport log, sqrt
from libc.stdint cimport uint32_t, uint64_t

from .gaussian cimport first_of, quantile, uniform
from .lanes cimport at_least_one, first8, spread, sqrt8, sum_each, unit8
from .simd cimport f32x8, load8, splat8, store8


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + 7) & ~7


cdef inline float draw_gamma(double shape, float normal, uint64_t key) noexcept nogil:
    """Marsaglia and Tsang's method, for a shape of at least 1, given its first normal."""
    cdef double d = shape - 1.0 / 3, cube, u
    cdef uint32_t attempt = 0
    while True:
        cube = 1 + normal / sqrt(9 * d)
        cube = cube * cube * cube
        u = first_of(uniform(key, attempt))
        if cube > 0 and (
            u < 1 - 0.0331 * (normal * normal) * (normal * normal)
            or log(u) < 0.5 * normal * normal + d * (1 - cube + log(cube))
        ):
            return d * cube
        normal = first_of(quantile(uniform(key, attempt + 1)))
        attempt += 2


cdef inline f32x8 solve_with_noise(f32x8 *gram, f32x8 pull, f32x8 normals) noexcept nogil:
    """A draw with precision `gram` and mean gram^-1 pull, by Gauss-Jordan elimination.

    The gram is the identity plus a positive part, so a pivot under 1 is a rounding error.
    """
    cdef f32x8 pivot, ratios, pivots = splat8(0)
    cdef f32x8 eliminators[8]
    cdef int j, k
    for k in range(8):
        pivot = at_least_one(spread(gram[k], k))
        pivots += pivot * unit8(k)
        ratios = gram[k] * (splat8(1) - unit8(k)) / pivot
        eliminators[k] = ratios
        for j in range(8):
            if j > k:
                gram[j] -= ratios * spread(gram[j], k)
    normals *= sqrt8(pivots)
    for k in range(8):
        pull -= eliminators[k] * spread(pull, k)
        # The noise joins after the forward substitution, so only the backward one acts on it.
        normals -= eliminators[k] * first8(k) * spread(normals, k)
    return (pull + normals) / pivots


cdef inline f32x8 draw_block(
    const float *partners, Py_ssize_t n,
    const float *weights, const float *residuals, float precision,
    f32x8 from_prior, f32x8 is_free, f32x8 normals, float step,
) noexcept nogil:
    """The change in eight factors, drawn given the others."""
    cdef f32x8 gram[8]
    cdef f32x8 weighted, pull = splat8(0)
    cdef const float *partner
    cdef Py_ssize_t e
    cdef int k
    for k in range(8):
        gram[k] = splat8(0)
    for e in range(n):
        partner = partners + 8 * e
        weighted = load8(partner) * splat8(weights[e])
        pull += weighted * splat8(residuals[e])
        for k in range(8):
            gram[k] += weighted * splat8(partner[k])
    weighted = is_free * splat8(precision)
    for k in range(8):
        gram[k] = gram[k] * weighted * spread(is_free, k) + unit8(k)
    pull = (pull * weighted - from_prior) * splat8(step)
    return solve_with_noise(gram, pull, normals) * is_free


cdef inline void explain(
    const float *partners, Py_ssize_t n, f32x8 change,
    float *residuals,
) noexcept nogil:
    """Take from the residuals what a change in eight factors accounts for."""
    cdef f32x8 products[8]
    cdef Py_ssize_t group, k
    for group in range(padded(n) >> 3):
        for k in range(8):
            products[k] = change * load8(partners + 8 * (8 * group + k))
        store8(residuals + 8 * group, load8(residuals + 8 * group) - sum_each(products))
