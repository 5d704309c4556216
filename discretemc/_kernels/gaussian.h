/* The normal distribution in single precision, with no branch or call, so that loops over these
   functions are vectorised. The polynomials are minimax fits of the relative error. */
#ifndef DMC_GAUSSIAN_H
#define DMC_GAUSSIAN_H

#include <math.h>
#include "simd.h"

typedef union { float real; int32_t bits; } FloatBits;

DMC_INLINE float lesser(float a, float b) { return a < b ? a : b; }
DMC_INLINE float greater(float a, float b) { return a > b ? a : b; }

/* Relative error 1e-6, for a positive normal number. */
DMC_INLINE float logarithm(float x) {
    FloatBits parts = {x};
    int32_t exponent = (parts.bits - 0x3F3504F3) >> 23;
    parts.bits -= exponent * (1 << 23);
    float m = parts.real - 1, m2 = m * m;
    float ratio = (1.00000098f - 0.500011138f * m) + m2 * (0.333144959f - 0.249096857f * m)
        + m2 * m2 * (0.204965127f - 0.18668588f * m + 0.11896358f * m2);
    return m * ratio + 0.693147181f * exponent;
}

/* Beyond 12 it keeps its value there, 2e-32, and so never underflows. */
DMC_INLINE float density(float x) {
    float power = -0.72134752f * lesser(x * x, 144) - 1.32574806f;
    int32_t whole = (int32_t)(power - 0.5f);
    float f = power - whole, f2 = f * f;
    FloatBits scale = {.bits = (whole + 127) * (1 << 23)};
    return scale.real * ((1 + 0.693146967f * f) + f2 * (0.240221193f + 0.0555071332f * f)
        + f2 * f2 * (0.00967556591f + 0.00132765364f * f));
}

/* The mass beyond |x|. Relative error 2e-6 in the body and 1e-5 at 12. */
DMC_INLINE float tail(float x) {
    float t = 1 / (1 + 0.2f * fabsf(x)), t2 = t * t;
    float mills_ratio = (0.201407568f + 0.178207215f * t) + t2 * (0.332194865f - 0.308719102f * t)
        + t2 * t2 * (1.12022806f - 0.969572899f * t + 0.699569987f * t2);
    return density(x) * t * mills_ratio;
}

DMC_INLINE float cdf(float x) {
    float beyond = tail(x);
    return x < 0 ? beyond : 1 - beyond;
}

/* Relative error 3e-5; absolute error 4e-4 next to the median. */
DMC_INLINE float quantile(float p) {
    float w = greater(-logarithm(greater(4 * p * (1 - p), 1e-32f)), 0);
    float t = 1 / (8 + w), t2 = t * t;
    float size = sqrtf(w) * ((1.41268422f - 1.62128857f * t) + t2 * (15.6008609f - 274.972997f * t)
        + t2 * t2 * (1938.20405f - 4475.31758f * t));
    return p < 0.5f ? -size : size;
}

/* Item `position` of the stream `key`: uniform, strictly between 0 and 1. */
DMC_INLINE float uniform(uint64_t key, uint32_t position) {
    uint32_t x = position + (uint32_t)key;
    x = (x ^ (x >> 17)) * 0xED5AD4BBu;
    x ^= (uint32_t)(key >> 32);
    x = (x ^ (x >> 11)) * 0xAC4C1B51u;
    x = (x ^ (x >> 15)) * 0x31848BABu;
    return ((int32_t)((x ^ (x >> 14)) >> 9) + 0.5f) * 0x1p-23f;
}

/* A standard normal held to [low, high], by inversion in the lower tail, where floats are finest.
   An interval too far out for that is moved in, and the draw moved back. */
DMC_INLINE float truncated(float low, float high, float share) {
    float sign = low + high > 0 ? -1 : 1;
    float far = lesser(sign * low, sign * high), near = greater(sign * low, sign * high);
    float shift = greater(-9 - near, 0);
    float below = tail(far + shift);
    float draw = quantile(below + share * (cdf(near + shift) - below)) - shift;
    return sign * lesser(greater(draw, far), near);
}

#endif
