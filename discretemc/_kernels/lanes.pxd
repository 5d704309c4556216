from libc.stdint cimport int64_t

from .simd cimport f32x8


cdef extern from "lanes.h" nogil:
    f32x8 sum_each(const f32x8 *v)
    f32x8 spread(f32x8 v, int k)
    f32x8 at_least_one(f32x8 v)
    f32x8 sqrt8(f32x8 v)
    f32x8 unit8(int k)
    f32x8 first8(int64_t n)
