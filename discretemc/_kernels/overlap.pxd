"""Which of a target column's rows have each other column, as bits, and the sums that follow."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from .gram cimport MAX_RANK, f64x4, load4, make4, splat4, store4, sum4, triangle

cdef extern from * nogil:
    int count_bits "__builtin_popcountll"(uint64_t word)
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef enum:
    BATCH = 128  # rows gathered before their products are taken


cdef struct Lines:
    const int64_t *offsets
    const int32_t *cols
    const double *values


cdef struct Target:
    Py_ssize_t n
    const int32_t *rows
    const double *values


cdef struct Overlap:
    int32_t *slot  # of each column, from 1; the columns that no cell needs share slot 0
    int32_t *cols  # of each slot
    int32_t *counts  # of each slot
    Py_ssize_t n_slots, n_words
    uint64_t *bits  # n_words for each slot
    int64_t *before  # for each word of bits, where its first value is
    double *values
    uint64_t *common


cdef inline void add_pairs(
    const Lines *lines, const Target *target, double *pairs
) noexcept nogil:
    """The four sums of every column with the target, which are all that rank 1 needs."""
    cdef Py_ssize_t t, e
    cdef const int32_t *cols = lines.cols
    cdef const double *values = lines.values
    cdef f64x4 x, constant, linear, square = make4(0, 1, 0, 0)
    cdef double *sums
    for t in range(target.n):
        constant = make4(1, 0, 0, target.values[t] * target.values[t])
        linear = make4(0, 0, target.values[t], 0)
        for e in range(lines.offsets[target.rows[t]], lines.offsets[target.rows[t] + 1]):
            sums, x = pairs + 4 * <Py_ssize_t>cols[e], splat4(values[e])
            store4(sums, load4(sums) + (constant + x * (linear + x * square)))


cdef inline void clear_pairs(
    const Lines *lines, const Target *target, double *pairs, Py_ssize_t n_cols
) noexcept nogil:
    cdef Py_ssize_t t, e, n_touched = 0
    for t in range(target.n):
        n_touched += lines.offsets[target.rows[t] + 1] - lines.offsets[target.rows[t]]
    if n_touched > n_cols // 2:
        memset(pairs, 0, 4 * n_cols * sizeof(double))
        return
    for t in range(target.n):
        for e in range(lines.offsets[target.rows[t]], lines.offsets[target.rows[t] + 1]):
            store4(pairs + 4 * <Py_ssize_t>lines.cols[e], splat4(0))


cdef inline void want_column(Overlap *overlap, int32_t col) noexcept nogil:
    if not overlap.slot[col]:
        overlap.n_slots += 1
        overlap.slot[col], overlap.cols[overlap.n_slots] = overlap.n_slots, col


cdef inline bint build_overlap(
    Overlap *overlap, const Lines *lines, const Target *target
) noexcept nogil:
    """Index the wanted columns. False if there is not the memory."""
    cdef Py_ssize_t t, e, word, n_values = 0, n_words = overlap.n_words
    cdef Py_ssize_t slot, size = (overlap.n_slots + 1) * n_words
    cdef uint64_t *bits = <uint64_t *>calloc(size + n_words + 1, sizeof(uint64_t))
    cdef int64_t *before = <int64_t *>malloc((size + 1) * sizeof(int64_t))
    cdef uint64_t bit
    overlap.bits, overlap.before, overlap.values = bits, before, NULL
    if bits == NULL or before == NULL:
        return False
    overlap.common = bits + size
    for t in range(target.n):
        bit = (<uint64_t>1) << (t % 64)
        for e in range(lines.offsets[target.rows[t]], lines.offsets[target.rows[t] + 1]):
            bits[overlap.slot[lines.cols[e]] * n_words + t // 64] |= bit
    for slot in range(overlap.n_slots + 1):
        overlap.counts[slot] = 0
        for word in range(slot * n_words, (slot + 1) * n_words):
            before[word] = n_values + overlap.counts[slot]
            overlap.counts[slot] += count_bits(bits[word])
        n_values += overlap.counts[slot]
    overlap.values = <double *>malloc((n_values + 1) * sizeof(double))
    if overlap.values == NULL:
        return False
    for t in range(target.n):
        bit = (<uint64_t>1) << (t % 64)
        for e in range(lines.offsets[target.rows[t]], lines.offsets[target.rows[t] + 1]):
            word = overlap.slot[lines.cols[e]] * n_words + t // 64
            overlap.values[before[word] + count_bits(bits[word] & (bit - 1))] = lines.values[e]
    return True


cdef inline void release_overlap(Overlap *overlap) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(1, overlap.n_slots + 1):
        overlap.slot[overlap.cols[slot]] = 0
    overlap.n_slots = 0
    free(overlap.bits)
    free(overlap.before)
    free(overlap.values)


cdef inline Py_ssize_t intersect(Overlap *overlap, const int32_t *cols, int rank) noexcept nogil:
    """Mark the rows that have all these columns in `common`, and count them."""
    cdef Py_ssize_t word, n_rows = 0, n_words = overlap.n_words
    cdef const uint64_t *bits
    cdef uint64_t *common = overlap.common
    cdef int a
    for a in range(rank):
        bits = overlap.bits + overlap.slot[cols[a]] * n_words
        for word in range(n_words):
            common[word] = bits[word] & common[word] if a else bits[word]
    for word in range(n_words):
        n_rows += count_bits(common[word])
    return n_rows


cdef inline void add_products(double *batch, int n, int rank, double *sums) noexcept nogil:
    cdef int a, b, k
    cdef f64x4 total
    for a in range(rank + 1):
        store4(batch + a * BATCH + n, splat4(0))
        for b in range(a + 1):
            total = splat4(0)
            for k in range(0, n, 4):
                total += load4(batch + a * BATCH + k) * load4(batch + b * BATCH + k)
            sums[1 + triangle(a) + b] += sum4(total)
    sums[0] += n


cdef inline void sum_common(
    const Overlap *overlap, const Target *target, const int32_t *cols, int rank, int border,
    double *sums,
) noexcept nogil:
    """The sums of these columns and the target, over the rows in `common`."""
    cdef double batch[(MAX_RANK + 1) * BATCH]
    cdef Py_ssize_t starts[MAX_RANK]
    cdef Py_ssize_t word, at
    cdef uint64_t rest, below
    cdef int a, n = 0
    memset(sums, 0, (1 + triangle(rank + 1)) * sizeof(double))
    for a in range(border, rank):
        starts[a] = overlap.slot[cols[a - border]] * overlap.n_words
    for word in range(overlap.n_words):
        rest = overlap.common[word]
        while rest:
            below = ~rest & (rest - 1)
            batch[n] = 1
            for a in range(border, rank):
                at = starts[a] + word
                at = overlap.before[at] + count_bits(overlap.bits[at] & below)
                batch[a * BATCH + n] = overlap.values[at]
            batch[rank * BATCH + n] = target.values[64 * word + lowest_bit(rest)]
            rest &= rest - 1
            n += 1
        if n > BATCH - 64 - 4:
            add_products(batch, n, rank, sums)
            n = 0
    add_products(batch, n, rank, sums)
