"""Totals over the minors through chosen cells, one target column at a time.

The sums of a set come from a table (see set_sums), or else from the target's own rows, so that
nothing is computed for a set that no cell needs.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport NAN, isnan, pow
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from .gram cimport MAX_RANK, MAX_SUMS, N_ROWS, choose, first_set, fit_size, next_set, regress
from .one_set cimport ESTIMATE, N_TOTALS, ONE, Job, Work, add_fit, read_set, recall
from .overlap cimport (
    Lines, Overlap, add_pairs, build_overlap, clear_pairs, count_bits, intersect, lowest_bit,
    release_overlap, sum_common, want_column,
)
from .simd cimport mix64

cdef enum:
    TRIES_PER_SET = 32
    SHARED_TRIES_PER_SET = 128  # cheaper: they are drawn once for all of a column's cells
    MOST_SAMPLED = 1 << 20
    MOST_WORDS = 1 << 23
    MOST_REMEMBERED = 1 << 13


cdef inline uint64_t below(uint64_t key, Py_ssize_t n) noexcept nogil:
    return (mix64(key) >> 32) * <uint64_t>n >> 32


cdef inline void draw_another(uint64_t key, int32_t *drawn, int n, Py_ssize_t pool) noexcept nogil:
    """Add a new member of range(pool) to the n in `drawn`, which stay in rising order."""
    cdef int32_t new = below(key + n, pool - n)
    cdef int a = 0, b
    while a < n and drawn[a] <= new:
        new += 1
        a += 1
    for b in range(n, a, -1):
        drawn[b] = drawn[b - 1]
    drawn[a] = new


cdef void add_every_set(
    const Job *job, Work *work, Py_ssize_t n, double own, double *totals
) noexcept nogil:
    cdef int32_t at[MAX_RANK]
    cdef int32_t cols[MAX_RANK]
    cdef double x[MAX_RANK]
    cdef uint64_t key, number
    first_set(at, job.size)
    while True:
        key = read_set(job, work, at, cols, x)
        number = <uint64_t>cols[0] if job.size == 1 else key
        add_fit(job, recall(job, work, key, number, cols), x, own, totals)
        if not next_set(at, job.size, n):
            return


cdef void add_sampled_sets(
    const Job *job, Work *work, Py_ssize_t n, double own, double *totals
) noexcept nogil:
    """Distinct sets that occur. Full rows draw from all columns, so that they share their sets."""
    cdef int32_t at[MAX_RANK]
    cdef int32_t cols[MAX_RANK]
    cdef double x[MAX_RANK]
    cdef int a, size = job.size
    cdef bint shares = pow(n / <double>job.n_cols, size) > 2.0 / SHARED_TRIES_PER_SET
    cdef Py_ssize_t i, mark, n_found = 0, pool = job.n_cols if shares else n
    cdef double n_tries = job.n_sampled * (SHARED_TRIES_PER_SET if shares else TRIES_PER_SET)
    cdef uint64_t key, stream = mix64(job.seed + work.target.n)
    cdef const double *fit
    cdef int32_t *drawn
    cdef int32_t lowest
    memset(work.marks, 0, job.n_marks * sizeof(uint64_t))
    for i in range(n):
        work.position[work.cols[i] if shares else i] = i + 1
    for i in range(<Py_ssize_t>min(n_tries, 8 * choose(pool, size))):
        drawn = work.family + i * size if shares and i < MOST_REMEMBERED else at
        if drawn == at or i == work.n_family:
            work.n_family += drawn != at
            for a in range(size):
                draw_another(stream + MAX_RANK * i, drawn, a, pool)
        lowest = 0
        for a in range(size):
            at[a] = work.position[drawn[a]] - 1
            lowest = min(lowest, at[a])
        if lowest < 0:
            continue
        key = read_set(job, work, at, cols, x)
        mark = key & (job.n_marks - 1)
        while work.marks[mark] != 0 and work.marks[mark] != key:
            mark = (mark + 1) & (job.n_marks - 1)
        if work.marks[mark] == key:
            continue
        fit = recall(job, work, key, <uint64_t>i if shares else key, cols)
        if fit[N_ROWS] - (not isnan(own)) >= job.rank:
            work.marks[mark] = key
            add_fit(job, fit, x, own, totals)
            n_found += 1
            if n_found == job.n_sampled:
                break
    for i in range(n):
        work.position[work.cols[i] if shares else i] = 0


cdef inline void keep_rows(Overlap *overlap, const int32_t *kept, int n_kept) noexcept nogil:
    """Of the rows in `common`, keep those at these rising positions."""
    cdef Py_ssize_t word, passed = 0
    cdef uint64_t rest
    cdef int a = 0
    for word in range(overlap.n_words):
        rest, overlap.common[word] = overlap.common[word], 0
        while a < n_kept and kept[a] < passed + count_bits(rest):
            if kept[a] == passed:
                overlap.common[word] |= (<uint64_t>1) << lowest_bit(rest)
                a += 1
            rest &= rest - 1
            passed += 1
        passed += count_bits(rest)


cdef void add_sampled_minors(
    const Job *job, Work *work, Py_ssize_t n, int32_t own_row, double *totals
) noexcept nogil:
    """The paper's form: for each minor, draw a set of columns and then rows that have it."""
    cdef int32_t at[MAX_RANK]
    cdef int32_t cols[MAX_RANK]
    cdef double x[MAX_RANK]
    cdef double sums[MAX_SUMS]
    cdef double fit[MAX_SUMS]
    cdef int a, rank = job.rank
    cdef Py_ssize_t i, n_rows, own = 0, n_found = 0
    cdef uint64_t key = job.seed + work.target.n
    while own_row >= 0 and work.target.rows[own] != own_row:
        own += 1
    for i in range(n):
        key = mix64(key) + work.cols[i]
    for _ in range(TRIES_PER_SET * job.n_minors):
        key = mix64(key)
        for a in range(job.size):
            draw_another(key, at, a, n)
        read_set(job, work, at, cols, x)
        n_rows = intersect(&work.overlap, cols, job.size) - (own_row >= 0)
        if n_rows < rank:
            continue
        if own_row >= 0:
            work.overlap.common[own // 64] &= ~((<uint64_t>1) << (own % 64))
        for a in range(rank):
            draw_another(key + MAX_RANK, at, a, n_rows)
        keep_rows(&work.overlap, at, rank)
        sum_common(&work.overlap, &work.target, cols, rank, job.border, sums)
        regress(sums, rank, fit)
        add_fit(job, fit, x, NAN, totals)
        n_found += 1
        if n_found == job.n_minors:
            return


cdef inline bint needs_overlap(const Job *job) noexcept nogil:
    return job.table == NULL and (job.rank > 1 or job.n_minors > 0)


cdef void add_cell(const Job *job, Work *work, Py_ssize_t cell, double *totals) noexcept nogil:
    cdef int32_t col, row = job.cell_rows[cell], skipped = work.col if job.skip_target else -1
    cdef Py_ssize_t e, n = 0, fewest_rows = job.rank + (not isnan(job.own[cell]))
    cdef double own = job.own[cell], weight = 0, estimate = 0
    cdef bint has_overlap = needs_overlap(job)
    if job.table == NULL and not has_overlap and not job.detailed and isnan(own):
        for e in range(job.queries.offsets[row], job.queries.offsets[row + 1]):
            col = job.queries.cols[e]
            if col != skipped:
                weight += work.pairs[4 * <Py_ssize_t>col + 1]
                estimate += work.pairs[4 * <Py_ssize_t>col + 2] * job.queries.values[e]
        totals[ONE], totals[ESTIMATE] = weight, estimate
        return
    for e in range(job.queries.offsets[row], job.queries.offsets[row + 1]):
        col = job.queries.cols[e]
        if col == skipped:
            continue
        if not has_overlap or work.overlap.counts[work.overlap.slot[col]] >= fewest_rows:
            work.cols[n], work.values[n] = col, job.queries.values[e]
            n += 1
    if n < job.size:
        return
    if job.n_minors:
        add_sampled_minors(job, work, n, -1 if isnan(own) else row, totals)
    elif has_overlap and job.size > 1 and choose(n, job.size) > job.max_sets:
        add_sampled_sets(job, work, n, own, totals)
    else:
        add_every_set(job, work, n, own, totals)


cdef bint add_target(
    const Job *job, Work *work, Py_ssize_t start, Py_ssize_t stop, double *out
) noexcept nogil:
    """Add up these cells, which share a column. False if there is not the memory."""
    cdef Py_ssize_t e, cell, end, width = N_TOTALS if job.detailed else 2
    cdef bint built = True
    work.col, work.n_family = job.cell_cols[start], 0
    if job.table == NULL:
        e = job.targets.offsets[work.col]
        work.target.n = job.targets.offsets[work.col + 1] - e
        work.target.rows, work.target.values = job.targets.cols + e, job.targets.values + e
        work.overlap.n_words = (work.target.n + 63) // 64
    if not needs_overlap(job):
        if job.table == NULL:
            add_pairs(&job.lines, &work.target, work.pairs)
        for cell in range(start, stop):
            add_cell(job, work, cell, out + cell * width)
        if job.table == NULL:
            clear_pairs(&job.lines, &work.target, work.pairs, job.n_cols)
        return True
    while built and start < stop and work.target.n >= job.rank:
        end = start
        while end < stop and work.overlap.n_slots * work.overlap.n_words < MOST_WORDS:
            cell = job.cell_rows[end]
            for e in range(job.queries.offsets[cell], job.queries.offsets[cell + 1]):
                want_column(&work.overlap, job.queries.cols[e])
            end += 1
        built = build_overlap(&work.overlap, &job.lines, &work.target)
        for cell in range(start, end if built else start):
            add_cell(job, work, cell, out + cell * width)
        release_overlap(&work.overlap)
        start = end
    return built


cdef void *new_zeros(list kept, Py_ssize_t n_bytes) except NULL:
    cdef uint64_t[::1] words = np.zeros(n_bytes // 8 + 1, np.uint64)
    kept.append(words)
    return &words[0]


cdef Lines view_lines(lines) except *:
    cdef const int64_t[::1] offsets = lines.offsets
    cdef const int32_t[::1] cols = lines.others
    cdef const double[::1] values = lines.values
    if not cols.shape[0]:
        return Lines(&offsets[0], NULL, NULL)
    return Lines(&offsets[0], &cols[0], &values[0])


cdef object run(Job *job, queries, cells, int n_threads):
    cdef const int32_t[::1] rows = cells.rows, cols = cells.cols
    cdef const double[::1] own = cells.own
    result = np.zeros((rows.shape[0], N_TOTALS if job.detailed else 2))
    if not rows.shape[0]:
        return result
    cdef double[:, ::1] out = result
    cdef const int64_t[::1] cuts = np.flatnonzero(np.diff(cols, prepend=-1, append=-1))
    cdef Py_ssize_t t, n = job.n_cols + 1, n_failed = 0
    job.rank = job.size + job.border
    job.queries = view_lines(queries)
    job.cell_rows, job.cell_cols, job.own = &rows[0], &cols[0], &own[0]
    job.n_remembered = min(MOST_REMEMBERED, 1 << int(16 * rows.shape[0]).bit_length())
    n_threads = min(n_threads, cuts.shape[0] - 1)
    kept = []
    cdef Work *works = <Work *>new_zeros(kept, n_threads * sizeof(Work))
    for t in range(n_threads):
        works[t].overlap.slot = <int32_t *>new_zeros(kept, 4 * n)
        works[t].overlap.cols = <int32_t *>new_zeros(kept, 4 * n)
        works[t].overlap.counts = <int32_t *>new_zeros(kept, 4 * n)
        works[t].pairs = <double *>new_zeros(kept, 32 * n)
        works[t].cols = <int32_t *>new_zeros(kept, 4 * n)
        works[t].values = <double *>new_zeros(kept, 8 * n)
        works[t].position = <int32_t *>new_zeros(kept, 4 * n)
        works[t].family = <int32_t *>new_zeros(kept, 4 * MOST_REMEMBERED * job.rank)
        works[t].marks = <uint64_t *>new_zeros(kept, 8 * job.n_marks)
        works[t].keys = <uint64_t *>new_zeros(kept, 8 * job.n_remembered)
        works[t].fits = <double *>new_zeros(kept, 8 * job.n_remembered * fit_size(job.rank))
    for t in prange(cuts.shape[0] - 1, nogil=True, num_threads=n_threads, schedule="dynamic"):
        n_failed += not add_target(job, works + threadid(), cuts[t], cuts[t + 1], &out[0, 0])
    if n_failed:
        raise MemoryError("there is not the memory to index the rows of one column")
    return result


def from_table(
    const double[:, ::1] table, const int64_t[:, ::1] places, bint border, queries, cells,
    int n_threads,
):
    """All the totals of `cells`, which are in the rows `queries` and sorted by column."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.size, job.border, job.n_cols = places.shape[0] - 1, border, places.shape[1]
    job.table, job.places = &table[0, 0], &places[0, 0]
    job.detailed = job.skip_target = True
    return run(&job, queries, cells, n_threads)


def from_lines(
    lines, targets, queries, cells, search, bint skip_target, bint detailed, int n_threads
):
    """As `from_table`, over the rows `lines`; only the first two totals unless `detailed`.

    Line c of `targets` lists the entries that `lines` have in target column c. With
    `skip_target`, that is also column c of `lines`. `search` has the rank and the budgets.
    """
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.size, job.border, job.n_cols = search.rank, search.has_border, lines.n_cols
    job.seed = search.seed
    job.max_sets, job.n_minors = search.max_sets, search.n_minors
    job.n_sampled = min(search.max_sets, MOST_SAMPLED)
    job.n_marks = 2 << int(job.n_sampled).bit_length()
    job.lines, job.targets = view_lines(lines), view_lines(targets)
    job.skip_target, job.detailed = skip_target, detailed
    return run(&job, queries, cells, n_threads)
