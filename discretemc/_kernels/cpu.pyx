"""What the CPU and this build can do."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define DMC_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define DMC_HAS_AVX2 0
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #endif
    """
    bint DMC_HAS_AVX2
    int omp_get_max_threads()
    int omp_get_num_procs()


def has_avx2():
    return DMC_HAS_AVX2


def max_threads():
    """The calling thread's limit, which OMP_NUM_THREADS and threadpoolctl set."""
    return omp_get_max_threads()


def n_processors():
    return omp_get_num_procs()
