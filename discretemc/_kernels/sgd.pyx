"""ODMC's stochastic gradient steps, on entries packed into a grid of blocks.

An entry is two 32-bit words: its row and column within its block, and its target. A target is
either a slot in the table of intervals or the bits of a float. A slot, read as a float, is
next to zero, and a float, read as a slot, is past the table; so one loop serves both.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .simd cimport (
    f32x8, flush_denormals, load8, mix64, prefetch, restore_denormals, splat8, store8,
)

cdef extern from * nogil:
    """
    #include "simd.h"
    typedef double f64x2 __attribute__((vector_size(16)));
    typedef int32_t i32x4 __attribute__((vector_size(16)));
    typedef int64_t i64x2 __attribute__((vector_size(16), aligned(8), may_alias));

    /* How far a score, the sum of `terms` and `offset`, is under its interval, less how far over.
       The two misses take a lane each, and go into `totals` as integers, whose sum has no order. */
    DMC_INLINE float miss(
        f32x8 terms, float offset, const float *interval, int64_t *totals, f64x2 *squares
    ) {
        const f64x2 shift = {0x1p32, 0x1p32};  /* its last bit is worth MISS_UNIT */
        const f32x4 signs = {1, -1, 0, 0};
        double pair;
        __builtin_memcpy(&pair, interval, sizeof pair);
        f32x4 ends = ((f32x4)(f64x2){pair, pair} - offset) * signs;
        f32x4 past = ends - sum8(terms) * signs;
        past = (f32x4)((i32x4)past & (past > 0));
    #if defined(__x86_64__)
        f64x2 wide = _mm_cvtps_pd(past);
    #else
        f64x2 wide = {past[0], past[1]};
    #endif
        *squares += wide * wide;
        *(i64x2 *)totals += (i64x2)(wide + shift) - (i64x2)shift;
        return past[0] - past[1];
    }
    DMC_INLINE f64x2 zero2(void) { return (f64x2){0, 0}; }
    DMC_INLINE double sum2(f64x2 v) { return v[0] + v[1]; }
    """
    ctypedef double f64x2
    float miss(f32x8 terms, float offset, const float *interval, int64_t *totals, f64x2 *squares)
    f64x2 zero2()
    double sum2(f64x2 v)

cdef enum:
    LOOK_AHEAD = 32
    BATCH = 512
    CACHED_FLOATS = 1 << 18

cdef union Target:
    uint32_t slot
    float value

cdef struct Entry:
    uint32_t cell
    Target target

cdef struct Scalars:  # one row's or column's bias and step; see completers/odmc/factors.py
    float bias
    float step
    float keep
    float bias_step

cdef struct Side:
    float *factors
    float *velocity
    Scalars *scalars
    bint is_far  # too large for the cache, or left in that of another thread

cdef struct Rule:
    Py_ssize_t width
    int col_bits
    uint32_t real_slot
    const float *intervals
    float momentum

# Each width gets a loop of its own, unrolled by the compiler. `Any` also has momentum.
cdef struct Width8:
    float lanes[8]
cdef struct Width16:
    float lanes[16]
cdef struct Width32:
    float lanes[32]
cdef struct Any:
    float lane

ctypedef fused Width:
    Width8
    Width16
    Width32
    Any


cdef inline void fetch(Side side, Py_ssize_t line, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(0, width, 16):
        prefetch(side.factors + line * width + k)
    prefetch(side.scalars + line)


cdef double descend(
    Width *_tag, const Entry *entries, Py_ssize_t n, Side rows, Side cols, Rule rule,
    int64_t *misses,
) noexcept nogil:
    """One step for each entry, in order. Returns the sum of squared misses."""
    cdef Py_ssize_t e, k, i, j, width = rule.width if Width is Any else sizeof(Width) // 4
    cdef Py_ssize_t slot
    cdef uint32_t col_mask = (1u << rule.col_bits) - 1
    cdef float offset, error
    cdef f64x2 squares = zero2()
    cdef float *u
    cdef float *v
    cdef Scalars *row
    cdef Scalars *col
    cdef f32x8 dot, old_u, old_v, new_u, new_v, row_step, col_step, row_keep, col_keep

    for e in range(n):
        if rows.is_far:
            fetch(rows, entries[e + LOOK_AHEAD].cell >> rule.col_bits, width)
        if cols.is_far:
            fetch(cols, entries[e + LOOK_AHEAD].cell & col_mask, width)
        i = entries[e].cell >> rule.col_bits
        j = entries[e].cell & col_mask
        u, row = rows.factors + i * width, rows.scalars + i
        v, col = cols.factors + j * width, cols.scalars + j

        dot = load8(u) * load8(v)
        for k in range(8, width, 8):
            dot = dot + load8(u + k) * load8(v + k)
        offset = row.bias + col.bias - entries[e].target.value
        slot = min(entries[e].target.slot, rule.real_slot)
        error = miss(dot, offset, rule.intervals + 2 * slot, misses + 2 * slot, &squares)

        row_step, row_keep = splat8(row.step) * splat8(error), splat8(row.keep)
        col_step, col_keep = splat8(col.step) * splat8(error), splat8(col.keep)
        row.bias += row.bias_step * error
        col.bias += col.bias_step * error
        for k in range(0, width, 8):
            old_u = load8(u + k)
            old_v = load8(v + k)
            new_u = old_v * row_step + old_u * row_keep
            new_v = old_u * col_step + old_v * col_keep
            if Width is Any and rule.momentum:
                new_u = new_u + load8(rows.velocity + i * width + k) * splat8(rule.momentum)
                new_v = new_v + load8(cols.velocity + j * width + k) * splat8(rule.momentum)
                store8(rows.velocity + i * width + k, new_u - old_u)
                store8(cols.velocity + j * width + k, new_v - old_v)
            store8(u + k, new_u)
            store8(v + k, new_v)
    return sum2(squares)


cdef double descend_block(
    const Entry *entries, Py_ssize_t n, Side rows, Side cols, Rule rule, int64_t *misses
) noexcept nogil:
    cdef unsigned mode = flush_denormals()
    cdef double loss
    if rule.momentum or rule.width not in (8, 16, 32):
        loss = descend(<Any *>NULL, entries, n, rows, cols, rule, misses)
    elif rule.width == 8:
        loss = descend(<Width8 *>NULL, entries, n, rows, cols, rule, misses)
    elif rule.width == 16:
        loss = descend(<Width16 *>NULL, entries, n, rows, cols, rule, misses)
    else:
        loss = descend(<Width32 *>NULL, entries, n, rows, cols, rule, misses)
    restore_denormals(mode)
    return loss


cdef Side side_of(factors, int n_threads):
    cdef float[:, ::1] vectors = factors.vectors, velocity = factors.velocity
    cdef float[:, ::1] scalars = factors.scalars
    cdef bint is_far = n_threads > 1 or vectors.shape[0] * vectors.shape[1] > CACHED_FLOATS
    cdef Side side = Side(NULL, NULL, NULL, is_far)
    if vectors.shape[0]:
        side.factors = &vectors[0, 0]
        side.velocity = &velocity[0, 0] if velocity.shape[1] else side.factors
        side.scalars = <Scalars *>&scalars[0, 0]
    return side


cdef inline Side from_row(Side side, int64_t first, Py_ssize_t width) noexcept nogil:
    side.factors += first * width
    side.velocity += first * width
    side.scalars += first
    return side


cdef inline Py_ssize_t even_bits(Py_ssize_t number) noexcept nogil:
    """Bits 0, 2, 4, ... side by side."""
    cdef Py_ssize_t bit = 0, result = 0
    while number >> 2 * bit:
        result |= (number >> 2 * bit & 1) << bit
        bit += 1
    return result


def sweep(
    blocks, rows, cols, const float[:, ::1] intervals, strata, Py_ssize_t twist,
    float momentum, int n_threads,
):
    """Run a range of strata, in place. In stratum s, row strip r meets column strip r ^ s ^ twist.

    `rows` holds the strips that `blocks` has, and `cols` those that they meet. Both the strips and
    the strata are an aligned range whose length is a power of two, so any such range of row
    strips keeps to its own columns for as many strata: threads need to meet only that often.

    Returns each row strip's loss, and each slot's summed misses below and above its interval.
    """
    cdef const uint32_t[:, ::1] packed = blocks.entries
    cdef const int64_t[::1] offsets = blocks.offsets
    cdef const int64_t[::1] row_cuts = blocks.grid.row_cuts, col_cuts = blocks.grid.col_cuts
    cdef Py_ssize_t size = blocks.grid.size, first_strip = blocks.strips.start
    cdef Py_ssize_t n_strips = len(blocks.strips), start = strata.start, stop = strata.stop
    cdef int64_t first_row = row_cuts[first_strip]
    cdef int64_t first_col = col_cuts[(first_strip ^ start ^ twist) & -n_strips]
    cdef Side row_side = side_of(rows, n_threads), col_side = side_of(cols, n_threads)
    cdef Rule rule = Rule(
        rows.vectors.shape[1], blocks.grid.col_bits, intervals.shape[0] - 1, &intervals[0, 0],
        momentum,
    )

    cdef Py_ssize_t n_tasks = 1
    while n_tasks < min(n_threads, n_strips) or (n_tasks % n_threads and n_tasks < n_strips):
        n_tasks *= 2
    n_threads = min(n_threads, n_tasks)
    cdef Py_ssize_t group = n_strips // n_tasks, phase = start
    cdef Py_ssize_t task, turn, stratum, strip, col_strip, block

    # The padding keeps each thread's sums off the others' cache lines.
    all_misses = np.zeros((n_threads, intervals.shape[0] + 8, 2), np.int64)
    all_losses = np.zeros((n_strips, stop - start))
    cdef int64_t[:, :, ::1] misses = all_misses
    cdef double[:, ::1] losses = all_losses
    with nogil:
        while phase < stop:
            for task in prange(n_tasks, num_threads=n_threads, schedule="static", chunksize=1):
                # Z-order keeps each strip's strata in order, and its factors in the cache.
                for turn in range(group * group):
                    stratum = phase + even_bits(turn >> 1)
                    if stratum >= stop:
                        continue
                    strip = task * group + even_bits(turn)
                    col_strip = (first_strip + strip) ^ stratum ^ twist
                    block = strip * size + col_strip
                    losses[strip, stratum - start] = descend_block(
                        <const Entry *>&packed[offsets[block], 0],
                        offsets[block + 1] - offsets[block],
                        from_row(row_side, row_cuts[first_strip + strip] - first_row, rule.width),
                        from_row(col_side, col_cuts[col_strip] - first_col, rule.width),
                        rule,
                        &misses[threadid(), 0, 0],
                    )
            phase += group
    return all_losses, all_misses.sum(axis=0)[:intervals.shape[0]]


PADDING = LOOK_AHEAD
MISS_UNIT = 2.0**-20


def count_tiles(
    const int32_t[::1] rows, const int32_t[::1] cols, const uint32_t[:, ::1] row_keys,
    const uint32_t[:, ::1] col_keys, int64_t[::1] counts,
):
    """Count the entries of each tile. A key is a part of the tile and a part of the cell."""
    cdef Py_ssize_t e
    with nogil:
        for e in range(rows.shape[0]):
            counts[row_keys[rows[e], 0] + col_keys[cols[e], 0]] += 1


def scatter(
    const int32_t[::1] rows, const int32_t[::1] cols, const uint32_t[::1] targets,
    const uint32_t[:, ::1] row_keys, const uint32_t[:, ::1] col_keys, int64_t[::1] cursors,
    uint32_t[:, ::1] packed, int64_t[::1] slot_counts,
):
    """Write each entry at its tile's cursor, and count the targets. The last slot is for reals."""
    cdef uint32_t tiles[BATCH]
    cdef uint32_t cells[BATCH]
    cdef Py_ssize_t batch, start, size, e, place
    with nogil:
        for batch in range((rows.shape[0] + BATCH - 1) // BATCH):
            start = batch * BATCH
            size = min(rows.shape[0] - start, BATCH)
            # In a loop of their own, the keys' cache misses overlap: no store waits on them.
            for e in range(size):
                tiles[e] = row_keys[rows[start + e], 0] + col_keys[cols[start + e], 0]
                cells[e] = row_keys[rows[start + e], 1] | col_keys[cols[start + e], 1]
            for e in range(size):
                place = cursors[tiles[e]]
                cursors[tiles[e]] = place + 1
                packed[place, 0] = cells[e]
                packed[place, 1] = targets[start + e]
                slot_counts[min(targets[start + e], <uint32_t>slot_counts.shape[0] - 1)] += 1
                prefetch(&packed[place, 0] + 32)


def shuffle_tiles(
    uint64_t[::1] packed, const int64_t[::1] offsets, uint64_t seed, Py_ssize_t first_tile,
    int n_threads,
):
    """Fisher-Yates within each tile, on a stream of the tile's own."""
    cdef Py_ssize_t tile, first, last, other
    cdef uint64_t stream, held
    for tile in prange(
        offsets.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="static"
    ):
        stream = mix64(seed ^ mix64(first_tile + tile))
        first = offsets[tile]
        for last in range(1, offsets[tile + 1] - first):
            other = ((mix64(stream + last) >> 32) * <uint64_t>(last + 1)) >> 32
            held = packed[first + last]
            packed[first + last] = packed[first + other]
            packed[first + other] = held


def randomize(
    float[:, ::1] vectors, Py_ssize_t rank, Py_ssize_t first_code, uint64_t seed, float size
):
    """Fill the first `rank` columns uniformly from -size to size, keyed by each row's code."""
    cdef Py_ssize_t i, k
    cdef uint64_t stream
    with nogil:
        for i in range(vectors.shape[0]):
            stream = mix64(seed ^ mix64(first_code + i))
            for k in range(rank):
                vectors[i, k] = <int32_t>mix64(stream + k) * (size / <float>2147483648.0)
