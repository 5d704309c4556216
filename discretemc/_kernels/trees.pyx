"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) on features with gaps.

A vector lane is a feature, so a pass over a node's rows scores eight splits at once. Each tree has
a random stream of its own, so that threads change nothing.

A node's ``split`` is twice its feature, plus one if gaps go right. Rows above its ``value`` go
right, to ``child + 1``, and the others to ``child``. A leaf has child 0, and its answer as value.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

from discretemc._kernels.simd cimport f32x8, load8, mix64, splat8, store8


cdef extern from "comparing.h" nogil:
    f32x8 if_above(f32x8 a, f32x8 b, f32x8 v)
    f32x8 if_nan(f32x8 a, f32x8 v)
    f32x8 lower_of(f32x8 v, f32x8 low)
    f32x8 higher_of(f32x8 v, f32x8 high)
    f32x8 fractions8(uint64_t bits)


cdef enum:
    MOST_DEPTH = 48
    BLOCK = 256


cdef struct Tree:
    uint8_t *splits
    uint16_t *children
    float *values


cdef struct Task:
    const float *features
    const float *targets
    Py_ssize_t width
    int n_classes
    int smallest_split


cdef struct Growth:
    Tree tree
    int n_nodes
    uint64_t stream
    int32_t *spare
    float *scores


cdef struct Split:
    float gain
    float threshold
    int code


cdef inline uint64_t next_bits(Growth *growth) noexcept nogil:
    growth.stream += 1
    return mix64(growth.stream)


cdef inline int goes_right(const float *row, int code, float threshold) noexcept nogil:
    cdef float x = row[code >> 1]
    return (x > threshold) | ((x != x) & code)


cdef inline f32x8 gains(f32x8 total, f32x8 count, float n) noexcept nogil:
    """The fall in squared error, over n, if ``count`` centred scores with this total go right."""
    cdef f32x8 pairs = count * (splat8(n) - count)
    return if_above(pairs, splat8(0), total * total / pairs)


cdef inline void try_blocks(
    const Task *task, Growth *growth, const int32_t *rows, int n, int first, int n_blocks,
    Split *best,
) noexcept nogil:
    """Cut each feature of up to three blocks of eight at a random point of its range, with its
    gaps on either side."""
    cdef const float *features = task.features + first
    cdef f32x8 x, score, top = splat8(0), one = splat8(1)
    cdef f32x8[3] low, high, cut, n_above, above, n_gaps, gaps
    cdef float cuts[24]
    cdef float found[48]
    cdef float tops[8]
    cdef float gain = 0
    cdef int i, b
    for b in range(n_blocks):
        low[b], high[b] = splat8(INFINITY), splat8(-INFINITY)
        n_above[b] = above[b] = n_gaps[b] = gaps[b] = splat8(0)
    for i in range(n):
        for b in range(n_blocks):
            x = load8(features + rows[i] * task.width + 8 * b)
            low[b], high[b] = lower_of(x, low[b]), higher_of(x, high[b])
    for b in range(n_blocks):
        cut[b] = low[b] + fractions8(next_bits(growth)) * (high[b] - low[b])
    for i in range(n):
        score = splat8(growth.scores[i])
        for b in range(n_blocks):
            x = load8(features + rows[i] * task.width + 8 * b)
            n_above[b] += if_above(x, cut[b], one)
            above[b] += if_above(x, cut[b], score)
            n_gaps[b] += if_nan(x, one)
            gaps[b] += if_nan(x, score)
    for b in range(n_blocks):
        store8(cuts + 8 * b, cut[b])
        store8(found + 16 * b, gains(above[b], n_above[b], n))
        store8(found + 16 * b + 8, gains(above[b] + gaps[b], n_above[b] + n_gaps[b], n))
        top = higher_of(load8(found + 16 * b), higher_of(load8(found + 16 * b + 8), top))
    store8(tops, top)
    for i in range(8):
        gain = max(gain, tops[i])
    if gain > best.gain:
        i = 0
        while found[i] != gain:
            i += 1
        b = 8 * (i >> 4) + (i & 7)
        best[0] = Split(gain, cuts[b], 2 * (first + b) + (i >> 3 & 1))


cdef inline Split best_split(
    const Task *task, Growth *growth, const int32_t *rows, int n
) noexcept nogil:
    """The number of blocks is a constant in each call, so that their sums stay in registers."""
    cdef Split best = Split(0, 0, 0)
    cdef int first
    for first in range(0, task.width, 24):
        if task.width - first == 8:
            try_blocks(task, growth, rows, n, first, 1, &best)
        elif task.width - first == 16:
            try_blocks(task, growth, rows, n, first, 2, &best)
        else:
            try_blocks(task, growth, rows, n, first, 3, &best)
    return best


cdef inline bint score_rows(
    const Task *task, Growth *growth, const int32_t *rows, int n
) noexcept nogil:
    """Centred scores for a split to separate, or False if all the targets are the same.

    Classes are put in two random groups, afresh at each node, so that their number costs nothing.
    """
    cdef float first = task.targets[rows[0]], total = 0
    cdef uint64_t groups
    cdef int i, other = 1
    while other < n and task.targets[rows[other]] == first:
        other += 1
    if other == n:
        return False
    if task.n_classes:
        groups = next_bits(growth) | (<uint64_t>1 << <int>first)
        groups &= ~(<uint64_t>1 << <int>task.targets[rows[other]])
        for i in range(n):
            growth.scores[i] = <int>((groups >> <int>task.targets[rows[i]]) & 1)
            total += growth.scores[i]
    else:
        for i in range(n):
            growth.scores[i] = task.targets[rows[i]]
            total += growth.scores[i]
    total /= n
    for i in range(n):
        growth.scores[i] -= total
    return True


cdef inline float leaf_value(
    const Task *task, Growth *growth, const int32_t *rows, int n
) noexcept nogil:
    """The mean target, or a random row's class: votes then average to the leaves' shares."""
    cdef float total = 0
    cdef int i
    if task.n_classes:
        return task.targets[rows[next_bits(growth) % n]]
    for i in range(n):
        total += task.targets[rows[i]]
    return total / n


cdef void grow_node(
    const Task *task, Growth *growth, int node, int32_t *rows, int n, int depth
) noexcept nogil:
    cdef Split best = Split(0, 0, 0)
    cdef int i, row, is_right, n_left = 0, n_right = 0, child = growth.n_nodes
    if depth < MOST_DEPTH and n >= task.smallest_split and score_rows(task, growth, rows, n):
        best = best_split(task, growth, rows, n)
    if best.gain == 0:
        growth.tree.values[node] = leaf_value(task, growth, rows, n)
        return
    for i in range(n):
        row = rows[i]
        is_right = goes_right(task.features + row * task.width, best.code, best.threshold)
        rows[n_left] = growth.spare[n_right] = row
        n_left += 1 - is_right
        n_right += is_right
    for i in range(n_right):
        rows[n_left + i] = growth.spare[i]
    growth.n_nodes += 2
    growth.tree.splits[node], growth.tree.values[node] = best.code, best.threshold
    growth.tree.children[node] = child
    grow_node(task, growth, child, rows, n_left, depth + 1)
    grow_node(task, growth, child + 1, rows + n_left, n_right, depth + 1)


cdef void descend(
    Tree tree, const float *features, Py_ssize_t width, const int32_t *rows, int n, float *answers
) noexcept nogil:
    """Take up to BLOCK rows down together, level by level, so that no load waits on another."""
    cdef int32_t active[BLOCK]
    cdef int32_t nodes[BLOCK]
    cdef int i, row, node, child, kept, _depth
    for i in range(n):
        active[i], nodes[i] = rows[i], 0
    for _depth in range(MOST_DEPTH + 1):
        kept = 0
        for i in range(n):
            row, node = active[i], nodes[i]
            child = tree.children[node]
            answers[row] = tree.values[node]
            active[kept] = row
            nodes[kept] = child + goes_right(
                features + row * width, tree.splits[node], tree.values[node]
            )
            kept += child != 0
        n = kept


cdef int grow_tree(
    const Task *task, Tree tree, uint64_t seed, int n, float share_used, int32_t *scratch,
    float *left_out,
) noexcept nogil:
    cdef Growth growth = Growth(tree, 1, mix64(seed), scratch + n, <float *>(scratch + 2 * n))
    cdef int row, start, n_used = 0, n_out = 0
    for row in range(n):
        left_out[row] = NAN
        if (next_bits(&growth) >> 40) < share_used * (1 << 24) or (row == n - 1 and not n_used):
            scratch[n_used] = row
            n_used += 1
        else:
            n_out += 1
            scratch[n - n_out] = row
    grow_node(task, &growth, 0, scratch, n_used, 0)
    start = n_used
    while start < n:
        descend(tree, task.features, task.width, scratch + start, min(BLOCK, n - start), left_out)
        start += BLOCK
    return growth.n_nodes


def grow(
    const float[:, ::1] features,
    const float[::1] targets,
    int n_classes,
    int n_trees,
    int smallest_split,
    float share_used,
    uint64_t seed,
    int n_threads=1,
):
    """The trees' splits, children and values, and each one's answers for the rows it left out.

    There are 1 to 32,768 rows, and 8, 16, ... 128 features. Targets are numbers if ``n_classes`` is
    0, and otherwise classes below 64. A tree uses each row with probability ``share_used``.
    """
    cdef int t, n = features.shape[0]
    cdef Task task = Task(
        &features[0, 0], &targets[0], features.shape[1], n_classes, smallest_split
    )
    arrays = [np.zeros((n_trees, 2 * n), dtype) for dtype in (np.uint8, np.uint16, np.float32)]
    cdef uint8_t[:, ::1] splits = arrays[0]
    cdef uint16_t[:, ::1] children = arrays[1]
    cdef float[:, ::1] values = arrays[2]
    cdef float[:, ::1] left_out = np.empty((n_trees, n), np.float32)
    cdef int32_t[:, ::1] scratch = np.empty((n_threads, 3 * n + 16), np.int32)
    cdef int32_t[::1] sizes = np.empty(n_trees, np.int32)
    for t in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sizes[t] = grow_tree(
            &task, Tree(&splits[t, 0], &children[t, 0], &values[t, 0]), seed + t, n, share_used,
            &scratch[threadid(), 0], &left_out[t, 0],
        )
    most = np.max(sizes) + 1  # so that every child has a node after it
    return *(array[:, :most].copy() for array in arrays), np.asarray(left_out)


def answers(
    const uint8_t[:, ::1] splits,
    const uint16_t[:, ::1] children,
    const float[:, ::1] values,
    const float[:, ::1] features,
    int n_threads=1,
):
    """Each tree's answer for each row."""
    cdef Py_ssize_t t, block, start, n = features.shape[0], width = features.shape[1]
    cdef float[:, ::1] out = np.empty((splits.shape[0], n), np.float32)
    cdef int32_t[::1] rows = np.arange(BLOCK, dtype=np.int32)
    cdef Tree tree
    for t in prange(splits.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        tree = Tree(<uint8_t *>&splits[t, 0], <uint16_t *>&children[t, 0], <float *>&values[t, 0])
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            descend(
                tree, &features[start, 0], width, &rows[0], min(BLOCK, n - start), &out[t, start]
            )
    return np.asarray(out)
