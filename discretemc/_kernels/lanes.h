/* Moves between the lanes of eight-float vectors. */
#ifndef DMC_LANES_H
#define DMC_LANES_H

#include "simd.h"

/* Lane k of the result is the sum of v[k]. */
DMC_INLINE f32x8 sum_each(const f32x8 *v) {
#if defined(__AVX2__)
#define DMC_PAIRS(a, b) (_mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD))
    f32x8 a = DMC_PAIRS(v[0], v[1]), b = DMC_PAIRS(v[2], v[3]);
    f32x8 c = DMC_PAIRS(v[4], v[5]), d = DMC_PAIRS(v[6], v[7]);
    f32x8 first = DMC_PAIRS(a, b), last = DMC_PAIRS(c, d);
    return _mm256_blend_ps(first, last, 0xF0) + _mm256_permute2f128_ps(first, last, 0x21);
#else
    return (f32x8){sum8(v[0]), sum8(v[1]), sum8(v[2]), sum8(v[3]),
                   sum8(v[4]), sum8(v[5]), sum8(v[6]), sum8(v[7])};
#endif
}

/* Lane k in every lane. */
DMC_INLINE f32x8 spread(f32x8 v, int k) {
#if defined(__AVX2__)
    return _mm256_permutevar8x32_ps(v, _mm256_set1_epi32(k));
#else
    return splat8(v[k]);
#endif
}

DMC_INLINE f32x8 at_least_one(f32x8 v) {
#if defined(__AVX2__)
    return _mm256_max_ps(v, splat8(1));
#else
    for (int k = 0; k < 8; k++) v[k] = v[k] > 1 ? v[k] : 1;
    return v;
#endif
}

DMC_INLINE f32x8 sqrt8(f32x8 v) {
#if defined(__AVX2__)
    return _mm256_sqrt_ps(v);
#else
    for (int k = 0; k < 8; k++) v[k] = __builtin_sqrtf(v[k]);
    return v;
#endif
}

/* One in lane k, zero in the others. */
DMC_INLINE f32x8 unit8(int k) {
    static const float window[15] = {[7] = 1};
    return load8(window + 7 - k);
}

/* One in the first n lanes, zero in the others. */
DMC_INLINE f32x8 first8(int64_t n) {
    static const float window[16] = {1, 1, 1, 1, 1, 1, 1, 1};
    return load8(window + (n < 8 ? 8 - n : 0));
}

#endif
