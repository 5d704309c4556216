"""Products of tall float32 matrices. Threads share out fixed slabs, so no sum depends on them."""

import numpy as np

from discretemc._utils.blas import ONE_THREAD

from cython.parallel cimport prange, threadid
from scipy.linalg.cython_blas cimport sgemm

cdef enum:
    SLAB = 256
    MOST_PARTS = 32
    WORK_PER_THREAD = 500000


cdef inline void multiply(
    char transpose, int m, int n, int k, const float *a, int lda, const float *b, int ldb,
    float keep, float *out,
) noexcept nogil:
    cdef float one = 1
    sgemm("N", &transpose, &m, &n, &k, &one, <float *>a, &lda, <float *>b, &ldb, &keep, out, &m)


cdef int threads_for(Py_ssize_t work, int n_threads):
    if not ONE_THREAD.covers_all_threads:
        return 1  # BLAS would start threads of its own under each of ours
    return min(n_threads, 1 + work // WORK_PER_THREAD)


def times(const float[:, ::1] tall, const float[:, ::1] small, int n_threads=1):
    """tall @ small, starting on a cache line."""
    cdef Py_ssize_t start, n = tall.shape[0], inner = tall.shape[1], width = small.shape[1]
    buffer = np.empty(n * width + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    result = buffer[start : start + n * width].reshape(n, width)
    cdef float[:, ::1] out = result
    n_threads = threads_for(n * inner * width, n_threads)
    for start in prange(0, n, SLAB, nogil=True, num_threads=n_threads, schedule="static"):
        multiply(
            b"N", width, min(SLAB, n - start), inner, &small[0, 0], width, &tall[start, 0], inner,
            0, &out[start, 0],
        )
    return result


def cross(
    const float[:, ::1] left,
    const float[:, ::1] right,
    int n_threads=1,
    const float[::1] weights=None,
):
    """left.T @ diag(weights) @ right, as float64."""
    cdef Py_ssize_t n = left.shape[0], height = left.shape[1], width = right.shape[1]
    cdef Py_ssize_t part, slab, start, size, line, k, n_slabs = (n + SLAB - 1) // SLAB
    cdef Py_ssize_t n_parts = min((n_slabs + 1) // 2, MOST_PARTS)
    cdef bint is_weighted = weights is not None
    cdef const float *source
    cdef float *weighted
    cdef float weight
    n_threads = threads_for(n * height * width, n_threads)
    result = np.zeros((n_parts, height, width), np.float32)
    cdef float[:, :, ::1] parts = result
    cdef float[:, ::1] scratch = np.empty((n_threads, SLAB * width), np.float32)
    for part in prange(n_parts, nogil=True, num_threads=n_threads, schedule="static"):
        for slab in range(part * n_slabs // n_parts, (part + 1) * n_slabs // n_parts):
            start = slab * SLAB
            size, source = min(SLAB, n - start), &right[start, 0]
            if is_weighted:
                weighted = &scratch[threadid(), 0]
                for line in range(size):
                    weight = weights[start + line]
                    for k in range(width):
                        weighted[line * width + k] = weight * source[line * width + k]
                source = weighted
            multiply(
                b"T", width, height, size, source, width, &left[start, 0], height, 1,
                &parts[part, 0, 0],
            )
    return result.sum(axis=0, dtype=np.float64)
