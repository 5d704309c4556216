/* The normal distribution in single precision, on as many floats as one register holds.
   The polynomials are minimax fits of the relative error. */
#ifndef DMC_GAUSSIAN_H
#define DMC_GAUSSIAN_H

#include "simd.h"

#if defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float pack __attribute__((vector_size(4 * LANES)));
typedef float pack_unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t int_pack __attribute__((vector_size(4 * LANES)));
typedef uint32_t bit_pack __attribute__((vector_size(4 * LANES)));

DMC_INLINE pack load(const float *p) { return *(const pack_unaligned *)p; }
DMC_INLINE void store(float *p, pack v) { *(pack_unaligned *)p = v; }
DMC_INLINE pack every(float x) { return x - (pack){0}; }
DMC_INLINE float first_of(pack v) { return v[0]; }
DMC_INLINE pack magnitude(pack x) { return (pack)((int_pack)x & INT32_MAX); }

/* x, negated where `sign` has its sign bit set. */
DMC_INLINE pack flipped(pack x, pack sign) {
    return (pack)((int_pack)x ^ ((int_pack)sign & INT32_MIN));
}

DMC_INLINE pack if_below(pack a, pack b, pack then, pack otherwise) {
    int_pack holds = a < b;
    return (pack)(((int_pack)then & holds) | ((int_pack)otherwise & ~holds));
}

#if defined(__AVX2__)
DMC_INLINE pack lesser(pack a, pack b) { return _mm256_min_ps(a, b); }
DMC_INLINE pack greater(pack a, pack b) { return _mm256_max_ps(a, b); }
DMC_INLINE pack root_of(pack x) { return _mm256_sqrt_ps(x); }
#else
DMC_INLINE pack lesser(pack a, pack b) { return if_below(a, b, a, b); }
DMC_INLINE pack greater(pack a, pack b) { return if_below(b, a, a, b); }
DMC_INLINE pack root_of(pack x) {
    for (int k = 0; k < LANES; k++) x[k] = __builtin_sqrtf(x[k]);
    return x;
}
#endif

/* Relative error 1e-6, for a positive normal number. */
DMC_INLINE pack logarithm(pack x) {
    int_pack exponent = ((int_pack)x - 0x3F3504F3) >> 23;
    pack m = (pack)((bit_pack)x - ((bit_pack)exponent << 23)) - 1, m2 = m * m;
    pack ratio = (1.00000098f - 0.500011138f * m) + m2 * ((0.333144959f - 0.249096857f * m)
        + m2 * (0.204965127f - 0.18668588f * m + 0.11896358f * m2));
    return m * ratio + 0.693147181f * __builtin_convertvector(exponent, pack);
}

/* Beyond 12 it keeps its value there, 2e-32, and so never underflows. */
DMC_INLINE pack density(pack x) {
    pack power = -0.72134752f * lesser(x * x, every(144)) - 1.32574806f;
    pack rounded = power + 0x1.8p23f;  /* its low bits are now the nearest whole number */
    pack f = power - (rounded - 0x1.8p23f), f2 = f * f;
    pack fraction = (1 + 0.693146967f * f) + f2 * ((0.240221193f + 0.0555071332f * f)
        + f2 * (0.00967556591f + 0.00132765364f * f));
    return (pack)((bit_pack)fraction + ((bit_pack)rounded << 23));
}

/* The mass beyond |x|. Relative error 2e-6 in the body and 1e-5 at 12. */
DMC_INLINE pack tail(pack x) {
    pack t = 1 / (1 + 0.2f * lesser(magnitude(x), every(100))), t2 = t * t;
    pack mills_ratio = (0.201407568f + 0.178207215f * t) + t2 * ((0.332194865f - 0.308719102f * t)
        + t2 * (1.12022806f - 0.969572899f * t + 0.699569987f * t2));
    return density(x) * t * mills_ratio;
}

DMC_INLINE pack cdf(pack x) {
    pack beyond = tail(x);
    return if_below(x, every(0), beyond, 1 - beyond);
}

/* Relative error 3e-5; absolute error 4e-4 next to the median. */
DMC_INLINE pack quantile(pack p) {
    pack w = magnitude(logarithm(greater(4 * p * (1 - p), every(1e-32f))));
    pack t = 1 / (8 + w), t2 = t * t;
    pack ratio = (1.41268422f - 1.62128857f * t) + t2 * ((15.6008609f - 274.972997f * t)
        + t2 * (1938.20405f - 4475.31758f * t));
    return flipped(root_of(w) * ratio, p - 0.5f);
}

/* The items from `position` on of the stream `key`: uniform, strictly between 0 and 1. */
DMC_INLINE pack uniform(uint64_t key, uint32_t position) {
    static const union { uint32_t all[8]; bit_pack first; } steps = {{0, 1, 2, 3, 4, 5, 6, 7}};
    bit_pack x = steps.first + (position + (uint32_t)key);
    x = (x ^ (x >> 17)) * 0xED5AD4BBu;
    x ^= (uint32_t)(key >> 32);
    x = (x ^ (x >> 11)) * 0xAC4C1B51u;
    x = (x ^ (x >> 15)) * 0x31848BABu;
    return __builtin_convertvector((int_pack)((x ^ (x >> 14)) >> 9), pack) * 0x1p-23f + 0x1p-24f;
}

#endif
