"""Chosen cells of a low-rank product."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t

from .simd cimport prefetch

cdef extern from *:
    """
    #define DMC_DOT(name, real) \
        static inline real name(const real *a, const real *b, Py_ssize_t n) { \
            real total = 0; \
            _Pragma("omp simd reduction(+:total)") \
            for (Py_ssize_t k = 0; k < n; k++) total += a[k] * b[k]; \
            return total; \
        }
    DMC_DOT(dot_float, float)
    DMC_DOT(dot_double, double)
    """
    float dot_float(const float *a, const float *b, Py_ssize_t n) nogil
    double dot_double(const double *a, const double *b, Py_ssize_t n) nogil

cdef enum:
    LOOK_AHEAD = 16
    CELLS_PER_THREAD = 20000


def sample(
    const floating[:, ::1] left,
    const floating[:, ::1] right,
    const int32_t[::1] rows,
    const int32_t[::1] cols,
    int n_threads=1,
):
    """(left @ right.T)[rows, cols], as float64."""
    result = np.zeros(rows.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t e, n = rows.shape[0], rank = left.shape[1]
    if rank == 0:
        return result
    n_threads = min(n_threads, 1 + n // CELLS_PER_THREAD)
    for e in prange(n, nogil=True, num_threads=n_threads, schedule="static"):
        if e + LOOK_AHEAD < n:
            prefetch(&left[rows[e + LOOK_AHEAD], 0])
            prefetch(&right[cols[e + LOOK_AHEAD], 0])
        if floating is float:
            out[e] = dot_float(&left[rows[e], 0], &right[cols[e], 0], rank)
        else:
            out[e] = dot_double(&left[rows[e], 0], &right[cols[e], 0], rank)
    return result
