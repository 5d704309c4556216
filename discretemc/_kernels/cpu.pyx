"""What the CPU and this build can do."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define DMC_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define DMC_HAS_AVX2 0
    #endif
    #ifdef _OPENMP
    #define DMC_HAS_OPENMP 1
    #else
    #define DMC_HAS_OPENMP 0
    #endif
    """
    bint DMC_HAS_AVX2
    bint DMC_HAS_OPENMP


def has_avx2():
    return DMC_HAS_AVX2


def has_openmp():
    return DMC_HAS_OPENMP
