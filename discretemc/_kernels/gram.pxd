"""The sums of one set of columns, and the least squares that they hold.

A set's sums run over the rows that have all its columns: their number, then the lower triangle
of their Gram matrix, line by line. By the Cauchy-Binet formula these give the totals of q * q,
p * q and p * p over every minor in those rows.

With a `border` of 1, every set starts with a column of ones, which counts towards `rank`.
"""

from libc.stdint cimport int32_t

cdef extern from * nogil:
    """
    #include "simd.h"
    typedef double f64x4 __attribute__((vector_size(32)));
    typedef double f64x4_unaligned __attribute__((vector_size(32), aligned(8), may_alias));
    DMC_INLINE f64x4 load4(const double *p) { return *(const f64x4_unaligned *)p; }
    DMC_INLINE void store4(double *p, f64x4 v) { *(f64x4_unaligned *)p = v; }
    DMC_INLINE f64x4 make4(double a, double b, double c, double d) { return (f64x4){a, b, c, d}; }
    DMC_INLINE f64x4 splat4(double x) { return (f64x4){x, x, x, x}; }
    DMC_INLINE double sum4(f64x4 v) { return (v[0] + v[2]) + (v[1] + v[3]); }
    """
    # Declared as a double so that Cython passes + and * through to the C compiler.
    ctypedef double f64x4

    f64x4 load4(const double *p)
    void store4(double *p, f64x4 v)
    f64x4 make4(double a, double b, double c, double d)
    f64x4 splat4(double x)
    double sum4(f64x4 v)

cdef enum:
    MAX_RANK = 33
    MAX_SUMS = 596  # for MAX_RANK + 1 columns, in whole vectors

# A regression is an array: these items, then `rank` slopes, then the L D L' factors of G.
cdef enum:
    WEIGHT  # det G, the total of q * q; zero if G is singular
    N_ROWS
    RESIDUAL
    SLOPES


cdef inline int triangle(int n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline int fit_size(int rank) noexcept nogil:
    return SLOPES + rank + triangle(rank)


cdef inline int whole_vectors(int n) noexcept nogil:
    return (n + 3) // 4 * 4


cdef inline int sums_size(int rank) noexcept nogil:
    return whole_vectors(1 + triangle(rank + 1))


cdef inline double choose(double n, int k) noexcept nogil:
    cdef double ways = 1, orders = 1
    cdef int a
    for a in range(k):
        ways *= n - a
        orders *= a + 1
    return ways / orders if n >= k else 0


cdef inline void first_set(int32_t *at, int size) noexcept nogil:
    cdef int a
    for a in range(size):
        at[a] = a


cdef inline bint next_set(int32_t *at, int size, Py_ssize_t n) noexcept nogil:
    """Step through the subsets of range(n); false after the last."""
    cdef int a = size - 1, b
    while a >= 0 and at[a] == n - size + a:
        a -= 1
    if a < 0:
        return False
    at[a] += 1
    for b in range(a + 1, size):
        at[b] = at[b - 1] + 1
    return True


cdef inline void move_last(const double *sums, int rank, int target, double *out) noexcept nogil:
    """The same sums, with the column at position `target` moved to the end."""
    cdef int a, b, i, j
    out[0] = sums[0]
    for a in range(rank + 1):
        i = target if a == rank else a + (a >= target)
        for b in range(a + 1):
            j = target if b == rank else b + (b >= target)
            out[1 + triangle(a) + b] = sums[1 + triangle(max(i, j)) + min(i, j)]


cdef inline void regress(const double *sums, int rank, double *fit) noexcept nogil:
    """Regress the last column on the others. The factors hold 1 / D on their diagonal."""
    cdef double *slopes = fit + SLOPES
    cdef double *factors = slopes + rank
    cdef double *line
    cdef double scaled[MAX_RANK]
    cdef double total, pivot = 0, determinant = 1
    cdef const double *gram
    cdef int a, b, c
    fit[WEIGHT], fit[N_ROWS] = 0, sums[0]
    if sums[0] < rank:
        return
    for a in range(rank + 1):
        gram = sums + 1 + triangle(a)
        line = factors + triangle(a) if a < rank else slopes
        pivot = gram[a]
        for b in range(a):
            total = gram[b]
            for c in range(b):
                total -= scaled[c] * factors[triangle(b) + c]
            scaled[b] = total
            line[b] = total * factors[triangle(b) + b]
            pivot -= total * line[b]
        if a < rank:
            if not pivot > 1e-11 * gram[a] + 1e-100:  # all that is left is rounding
                return
            determinant *= pivot
            line[a] = 1 / pivot
    for a in range(rank - 1, 0, -1):
        for b in range(a):
            slopes[b] -= factors[triangle(a) + b] * slopes[a]
    fit[WEIGHT], fit[RESIDUAL] = determinant, max(pivot, 0.0)


cdef inline double inverse_form(
    const double *fit, int rank, const double *left, const double *right
) noexcept nogil:
    """left' inverse(G) right."""
    cdef const double *line = fit + SLOPES + rank
    cdef double u[MAX_RANK]
    cdef double v[MAX_RANK]
    cdef double total = 0, ua, va
    cdef int a, b
    for a in range(rank):
        ua, va = left[a], right[a]
        for b in range(a):
            ua -= line[b] * u[b]
            va -= line[b] * v[b]
        u[a], v[a] = ua, va
        total += ua * va * line[a]
        line += a + 1
    return total
