"""Combine the leaves that rows fall in: forest averages, per-tree scores and bag sums."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from ._types cimport Tree


cdef struct Visits:
    # One tree's share of the (tree, row) pairs.
    const int32_t* rows
    const int32_t* leaves
    Py_ssize_t size
    const double* values


cdef class Walk:
    cdef const Tree[::1] table
    cdef const int32_t[::1] rows, leaves
    cdef const int64_t[::1] starts, offsets
    cdef const double[:, ::1] values

    def __init__(self, trees, lists, leaves, values):
        self.table, self.leaves, self.values = trees.table, leaves, values
        self.rows, self.starts, self.offsets = lists

    cdef Visits of_tree(self, Py_ssize_t t) noexcept nogil:
        return Visits(
            &self.rows[self.starts[t]],
            &self.leaves[self.offsets[t]],
            self.offsets[t + 1] - self.offsets[t],
            &self.values[self.table[t].leaf_start, 0],
        )


cdef inline void add_leaves(
    Visits visits, Py_ssize_t width, double* sums, int32_t* counts
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* leaf
    cdef double* total
    cdef double first, second
    for i in range(visits.size):
        if visits.leaves[i] < 0:
            continue
        leaf, total = visits.values + visits.leaves[i] * width, sums + visits.rows[i] * width
        counts[visits.rows[i]] += 1
        for j in range(width >> 1):  # in pairs, loading first, so that no alias check is needed
            first, second = total[2 * j] + leaf[2 * j], total[2 * j + 1] + leaf[2 * j + 1]
            total[2 * j], total[2 * j + 1] = first, second
        if width & 1:
            total[width - 1] += leaf[width - 1]


def sum_leaves(trees, lists, leaves, values, Py_ssize_t n_rows):
    """Return each row's sum of leaf values over its usable trees, and their number."""
    cdef Walk walk = Walk(trees, lists, leaves, values)
    cdef Py_ssize_t t, width = values.shape[1]
    result = np.zeros((n_rows, width)), np.zeros(n_rows, np.int32)
    cdef double[:, ::1] sums = result[0]
    cdef int32_t[::1] counts = result[1]
    with nogil:
        for t in range(walk.table.shape[0]):
            # Constant widths unroll: 1 is a mean, 4 a causal effect.
            if width == 1:
                add_leaves(walk.of_tree(t), 1, &sums[0, 0], &counts[0])
            elif width == 4:
                add_leaves(walk.of_tree(t), 4, &sums[0, 0], &counts[0])
            else:
                add_leaves(walk.of_tree(t), width, &sums[0, 0], &counts[0])
    return result


cdef inline void score_leaves(
    Visits visits, Py_ssize_t width, const double* coefficients, float* scores
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* leaf
    cdef const double* row
    cdef double even, odd
    for i in range(visits.size):
        if visits.leaves[i] < 0:
            continue
        leaf = visits.values + visits.leaves[i] * width
        row = coefficients + visits.rows[i] * (width + 1)
        even, odd = row[0], leaf[width - 1] * row[width] if width & 1 else 0
        for j in range(width >> 1):
            even += leaf[2 * j] * row[2 * j + 1]
            odd += leaf[2 * j + 1] * row[2 * j + 2]
        scores[visits.rows[i]] = <float>(even + odd)


def tree_scores(trees, lists, leaves, values, const double[:, ::1] coefficients):
    """Return (trees, rows) scores: a row's coefficients times (1, leaf values); NaN if unusable."""
    cdef Walk walk = Walk(trees, lists, leaves, values)
    cdef Py_ssize_t t, i, width = values.shape[1]
    result = np.empty((len(trees), coefficients.shape[0]), np.float32)
    cdef float[:, ::1] scores = result
    with nogil:
        for t in range(scores.shape[0]):
            for i in range(scores.shape[1]):
                scores[t, i] = NAN
            if width == 4:
                score_leaves(walk.of_tree(t), 4, &coefficients[0, 0], &scores[t, 0])
            else:
                score_leaves(walk.of_tree(t), width, &coefficients[0, 0], &scores[t, 0])
    return result


def bag_sums(const float[:, ::1] scores, Py_ssize_t bag_size):
    """Sum scores within and between little bags; returns (6, rows).

    Over bags whose trees are all usable: their number, their squared totals, their squared scores.
    Over all bags with a usable tree: their number, their squared totals, their usable trees.
    """
    cdef Py_ssize_t bag, t, i, n_rows = scores.shape[1]
    result = np.zeros((6, n_rows))
    cdef double[:, ::1] out = result
    cdef float[:, ::1] scratch = np.zeros((3, n_rows), np.float32)
    cdef float* totals = &scratch[0, 0]
    cdef float* squares = &scratch[1, 0]
    cdef float* counts = &scratch[2, 0]
    cdef const float* tree
    cdef float score, usable, zero = 0, one = 1, full = bag_size
    with nogil:
        for bag in range(scores.shape[0] // bag_size):
            for i in range(3 * n_rows):
                totals[i] = 0
            for t in range(bag_size):
                tree = &scores[bag * bag_size + t, 0]
                for i in range(n_rows):
                    usable = one if tree[i] == tree[i] else zero
                    score = tree[i] if tree[i] == tree[i] else zero
                    totals[i] += score
                    squares[i] += score * score
                    counts[i] += usable
            add_bag(&out[3, 0], totals, counts, counts, 1, n_rows)
            add_bag(&out[0, 0], totals, squares, counts, full, n_rows)
    return result


cdef void add_bag(
    double* out, const float* totals, const float* extra, const float* counts, float needed,
    Py_ssize_t n_rows,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef float kept, zero = 0, one = 1
    for i in range(n_rows):
        kept = one if counts[i] >= needed else zero
        out[i] += kept
        out[n_rows + i] += kept * totals[i] * totals[i]
        out[2 * n_rows + i] += kept * extra[i]
