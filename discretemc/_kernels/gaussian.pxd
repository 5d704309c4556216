from libc.stdint cimport uint32_t, uint64_t


cdef extern from "gaussian.h" nogil:
    float lesser(float a, float b)
    float greater(float a, float b)
    float logarithm(float x)
    float density(float x)
    float tail(float x)
    float cdf(float x)
    float quantile(float p)
    float uniform(uint64_t key, uint32_t position)
    float truncated(float low, float high, float share)
    float fabsf(float x)
    float sqrtf(float x)
