/* Eight floats as one value: an AVX register, or two SSE or NEON registers in the baseline. */
#ifndef DMC_SIMD_H
#define DMC_SIMD_H

#include <stdint.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define DMC_INLINE static inline __attribute__((always_inline, unused))

typedef float f32x8 __attribute__((vector_size(32)));
typedef float f32x8_unaligned __attribute__((vector_size(32), aligned(4), may_alias));
typedef float f32x4 __attribute__((vector_size(16)));

DMC_INLINE f32x8 load8(const float *p) { return *(const f32x8_unaligned *)p; }
DMC_INLINE void store8(float *p, f32x8 v) { *(f32x8_unaligned *)p = v; }
DMC_INLINE f32x8 splat8(float x) { return (f32x8){x, x, x, x, x, x, x, x}; }

DMC_INLINE float sum8(f32x8 v) {
    f32x4 half = (f32x4){v[0], v[1], v[2], v[3]} + (f32x4){v[4], v[5], v[6], v[7]};
    half += (f32x4){half[2], half[3], half[2], half[3]};
    return half[0] + half[1];
}

/* Denormals are very slow on x86. Each thread flushes them, then restores the caller's mode. */
#if defined(__x86_64__)
DMC_INLINE unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
DMC_INLINE void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
DMC_INLINE unsigned flush_denormals(void) { return 0; }
DMC_INLINE void restore_denormals(unsigned mode) { (void)mode; }
#endif

/* The SplitMix64 finaliser: turns (seed, step, row) keys into independent random streams. */
DMC_INLINE uint64_t mix64(uint64_t x) {
    x += 0x9E3779B97F4A7C15u;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

#endif
