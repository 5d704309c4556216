/* Comparisons of eight floats at once. A NaN compares as false, and never wins. */
#ifndef DMC_COMPARING_H
#define DMC_COMPARING_H

#include "simd.h"

typedef int32_t mask8 __attribute__((vector_size(32)));

DMC_INLINE f32x8 if_above(f32x8 a, f32x8 b, f32x8 v) { return (f32x8)((a > b) & (mask8)v); }
DMC_INLINE f32x8 if_equal(f32x8 a, f32x8 b, f32x8 v) { return (f32x8)((a == b) & (mask8)v); }
DMC_INLINE f32x8 if_nan(f32x8 a, f32x8 v) { return (f32x8)((a != a) & (mask8)v); }

#if defined(__AVX2__)
DMC_INLINE f32x8 lower_of(f32x8 v, f32x8 low) { return _mm256_min_ps(v, low); }
DMC_INLINE f32x8 higher_of(f32x8 v, f32x8 high) { return _mm256_max_ps(v, high); }
#else
DMC_INLINE f32x8 blend8(mask8 m, f32x8 a, f32x8 b) { return (f32x8)((m & (mask8)a) | (~m & (mask8)b)); }
DMC_INLINE f32x8 lower_of(f32x8 v, f32x8 low) { return blend8(v < low, v, low); }
DMC_INLINE f32x8 higher_of(f32x8 v, f32x8 high) { return blend8(v > high, v, high); }
#endif

/* Eight fractions strictly between 0 and 1, one from each byte. */
DMC_INLINE f32x8 fractions8(uint64_t bits) {
    int32_t low = (int32_t)bits, high = (int32_t)(bits >> 32);
    mask8 bytes = (mask8){low, low, low, low, high, high, high, high};
    bytes = (bytes >> (mask8){0, 8, 16, 24, 0, 8, 16, 24}) & 255;
    return (__builtin_convertvector(bytes, f32x8) + 0.5f) * (1.0f / 256);
}

#endif
