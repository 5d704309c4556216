from libc.stdint cimport uint64_t


cdef extern from "simd.h" nogil:
    # Declared as a float so that Cython passes + - * / through to the C compiler.
    ctypedef float f32x8

    f32x8 load8(const float *p)
    void store8(float *p, f32x8 v)
    f32x8 splat8(float x)
    float sum8(f32x8 v)
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
    uint64_t mix64(uint64_t x)
    void prefetch "__builtin_prefetch"(const void *p)
