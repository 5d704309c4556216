from libc.stdint cimport uint32_t, uint64_t


cdef extern from "gaussian.h" nogil:
    enum:
        LANES

    # Declared as a float so that Cython passes + - * / through to the C compiler.
    ctypedef float pack

    pack load(const float *p)
    void store(float *p, pack v)
    pack every(float x)
    float first_of(pack v)
    pack magnitude(pack x)
    pack flipped(pack x, pack sign)
    pack lesser(pack a, pack b)
    pack greater(pack a, pack b)
    pack root_of(pack x)
    pack density(pack x)
    pack tail(pack x)
    pack cdf(pack x)
    pack quantile(pack p)
    pack uniform(uint64_t key, uint32_t position)
