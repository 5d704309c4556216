"""Orders in which to settle the nodes of a graph of rows and columns.

Node k has the links links[offsets[k]:offsets[k + 1]].
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    DEGREES = 64  # higher degrees count as equal when nodes are ordered


def peel(
    const int64_t[::1] offsets,
    const int32_t[::1] links,
    int32_t[::1] degrees,
    uint8_t[::1] is_open,
    int most_links,
):
    """Close open nodes of at most `most_links` links until none is left; give them in that order.

    `degrees` loses the links to the nodes that are closed.
    """
    result = np.empty(is_open.shape[0], np.int32)
    cdef int32_t[::1] found = result
    cdef Py_ssize_t node, e, n_found = 0, n_done = 0
    with nogil:
        for node in range(is_open.shape[0]):
            if is_open[node] and degrees[node] <= most_links:
                is_open[node], found[n_found] = False, node
                n_found += 1
        while n_done < n_found:
            for e in range(offsets[found[n_done]], offsets[found[n_done] + 1]):
                node = links[e]
                degrees[node] -= 1
                if is_open[node] and degrees[node] <= most_links:
                    is_open[node], found[n_found] = False, node
                    n_found += 1
            n_done += 1
    return result[:n_found]


cdef struct Buckets:
    # A stack of nodes for each priority. A node whose priority rises is pushed again.
    int64_t *heads
    int64_t *below
    int32_t *nodes
    Py_ssize_t n_pushed
    Py_ssize_t top


cdef inline void push(Buckets *queue, int32_t node, int n_anchors, int degree) noexcept nogil:
    cdef Py_ssize_t priority = n_anchors * DEGREES + min(degree, DEGREES - 1)
    queue.nodes[queue.n_pushed], queue.below[queue.n_pushed] = node, queue.heads[priority]
    queue.heads[priority], queue.top = queue.n_pushed, max(queue.top, priority)
    queue.n_pushed += 1


cdef inline int32_t pop(Buckets *queue) noexcept nogil:
    while queue.heads[queue.top] < 0:
        queue.top -= 1
    cdef int64_t place = queue.heads[queue.top]
    queue.heads[queue.top] = queue.below[place]
    return queue.nodes[place]


def most_linked_first(
    const int64_t[::1] offsets,
    const int32_t[::1] links,
    const int32_t[::1] degrees,
    const uint8_t[::1] is_core,
    uint8_t[::1] is_open,
    int rank,
):
    """Close all open nodes, always one with most links to the core and to those before it.

    This is maximum cardinality search, with ties going to the higher degree.
    """
    cdef Py_ssize_t node, other, e, n_done = 0, n_open = np.count_nonzero(is_open)
    result = np.empty(n_open, np.int32)
    cdef int32_t[::1] order = result, n_anchors = np.zeros(is_open.shape[0], np.int32)
    cdef int64_t[::1] heads = np.full((rank + 1) * DEGREES, -1, np.int64)
    cdef int64_t[::1] below = np.empty(n_open * (rank + 1) + 1, np.int64)
    cdef int32_t[::1] nodes = np.empty(below.shape[0], np.int32)
    cdef Buckets queue = Buckets(&heads[0], &below[0], &nodes[0], 0, 0)
    with nogil:
        for node in range(is_open.shape[0]):
            if is_open[node]:
                for e in range(offsets[node], offsets[node + 1]):
                    n_anchors[node] = min(n_anchors[node] + is_core[links[e]], rank)
                push(&queue, node, n_anchors[node], degrees[node])
        while n_done < n_open:
            node = pop(&queue)
            if not is_open[node]:
                continue
            is_open[node], order[n_done] = False, node
            n_done += 1
            for e in range(offsets[node], offsets[node + 1]):
                other = links[e]
                if is_open[other] and n_anchors[other] < rank:
                    n_anchors[other] += 1
                    push(&queue, other, n_anchors[other], degrees[other])
    return result


def rigid_cores(
    const int64_t[::1] offsets,
    const int32_t[::1] links,
    const int32_t[::1] component,
    const int32_t[::1] seeds,
    Py_ssize_t rank,
):
    """Nodes of the row-column graph among which every cell is plainly determined.

    In each component this finds a full rank x rank block around one of the `seeds`, if it can,
    and then adds every node with `rank` links to those found.
    """
    cdef Py_ssize_t n = offsets.shape[0] - 1, seed, node, best, a, i, e, n_found, n_done, n_kept
    result = np.zeros(n, np.uint8)
    cdef uint8_t[::1] is_core = result, is_solved = np.zeros(n, np.uint8)
    cdef int32_t[::1] tally = np.zeros(n, np.int32), found = np.zeros(n, np.int32)
    cdef int32_t[::1] block = np.zeros(rank, np.int32)
    with nogil:
        for i in range(seeds.shape[0]):
            seed = seeds[i]
            if is_solved[component[seed]]:
                continue
            n_found = offsets[seed + 1] - offsets[seed]
            for e in range(n_found):
                found[e] = links[offsets[seed] + e]
            block[0] = seed
            for a in range(1, rank):
                best = most_shared(
                    &offsets[0], &links[0], &found[0], n_found, &block[0], a, &tally[0]
                )
                block[a], n_kept = best, 0
                for node in range(n_found):
                    for e in range(offsets[found[node]], offsets[found[node] + 1]):
                        if links[e] == best:
                            found[n_kept] = found[node]
                            n_kept += 1
                            break
                n_found = n_kept
            if n_found < rank:
                continue
            is_solved[component[seed]] = True
            for a in range(n_found):
                is_core[found[a]] = True
            n_done = 0
            while n_done < n_found:
                for e in range(offsets[found[n_done]], offsets[found[n_done] + 1]):
                    tally[links[e]] += 1
                    if tally[links[e]] >= rank and not is_core[links[e]]:
                        is_core[links[e]], found[n_found] = True, links[e]
                        n_found += 1
                n_done += 1
    return result.view(bool)


cdef Py_ssize_t most_shared(
    const int64_t *offsets,
    const int32_t *links,
    const int32_t *nodes,
    Py_ssize_t n_nodes,
    const int32_t *taken,
    Py_ssize_t n_taken,
    int32_t *tally,
) noexcept nogil:
    """The node not yet taken that has most links to `nodes`, or -1. Leaves `tally` zero."""
    cdef Py_ssize_t i, e, best = -1, most = 0
    for i in range(n_nodes):
        for e in range(offsets[nodes[i]], offsets[nodes[i] + 1]):
            tally[links[e]] += 1
    for i in range(n_taken):
        if taken[i] >= 0:
            tally[taken[i]] = 0
    for i in range(n_nodes):
        for e in range(offsets[nodes[i]], offsets[nodes[i] + 1]):
            if tally[links[e]] > most:
                best, most = links[e], tally[links[e]]
            tally[links[e]] = 0
    return best
