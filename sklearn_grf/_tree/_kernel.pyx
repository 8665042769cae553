"""Forest weights from leaf members. The cost follows the leaves visited, not the training rows."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ._sort cimport sort_distinct
from ._types cimport LONG_LEAF, Tree


cdef enum:
    FIXED = 12  # members copied at once, which covers most leaves


def opening_repeats(const int64_t[::1] member_start, const int32_t[::1] members):
    """Count the repeats of each long leaf's first member that follow it. A pure node has many."""
    result = np.zeros(member_start.shape[0] - 1, np.int32)
    cdef int32_t[::1] repeats = result
    cdef Py_ssize_t leaf, start, last
    with nogil:
        for leaf in range(repeats.shape[0]):
            start = last = member_start[leaf]
            if member_start[leaf + 1] - start >= LONG_LEAF:
                while last + 1 < member_start[leaf + 1] and members[last + 1] == members[start]:
                    last += 1
                repeats[leaf] = last - start
    return result


cdef class Neighbours:
    """The members of the leaves that a block of rows falls in."""

    def __init__(
        self, trees, lists, const int32_t[::1] leaves, Py_ssize_t n_rows,
        const int64_t[::1] member_start, members, const int32_t[::1] repeats, n_labels,
    ):
        cdef const Tree[::1] table = trees.table
        cdef const int32_t[::1] rows = lists.rows
        cdef const int64_t[::1] starts = lists.starts, offsets = lists.offsets
        cdef Py_ssize_t t, i, row, leaf, start, size, skipped
        self.members, self.n_labels = members, n_labels
        self.spans = np.zeros((n_rows, len(trees)), "i8, i4, i4")
        self.sizes, self.n_usable = np.zeros((2, n_rows), np.int64)
        with nogil:
            for t in range(table.shape[0]):
                for i in range(offsets[t + 1] - offsets[t]):
                    if leaves[offsets[t] + i] >= 0:
                        row = rows[starts[t] + i]
                        leaf = table[t].leaf_start + leaves[offsets[t] + i]
                        start = member_start[leaf]
                        size = member_start[leaf + 1] - start
                        skipped = repeats[leaf] if size >= LONG_LEAF else 0
                        self.spans[row, t] = Span(start + skipped, size - skipped, skipped)
                        self.sizes[row] += size - skipped
                        self.n_usable[row] += 1
        most = np.max(self.sizes) + FIXED
        self.found, self.shares = np.empty(most, np.int32), np.empty(most)
        self.totals = np.zeros(n_labels)
        self.words = np.zeros(n_labels // 32 + 1, np.uint32)
        self.summary = np.zeros(n_labels // 1024 + 1, np.uint32)

    cdef void gather(self, Py_ssize_t row) noexcept nogil:
        """Copy a row's members to `found`, leaf after leaf.

        Copies of fixed length do not branch on the leaf's size, so their cache misses overlap.
        """
        cdef Py_ssize_t t, last_fixed = self.members.shape[0] - FIXED
        cdef int32_t* out = &self.found[0]
        cdef Span span
        for t in range(self.spans.shape[1]):
            span = self.spans[row, t]
            if span.size <= FIXED and span.start <= last_fixed:
                memcpy(out, &self.members[span.start], FIXED * sizeof(int32_t))
            else:
                memcpy(out, &self.members[span.start], span.size * sizeof(int32_t))
            out += span.size

    cdef void spread_shares(self, Py_ssize_t row) noexcept nogil:
        """Write each gathered member's share of its leaf to `shares`."""
        cdef const Span* spans = &self.spans[row, 0]
        cdef double* out = &self.shares[0]
        cdef Py_ssize_t t, i
        cdef double share
        for t in range(self.spans.shape[1]):
            share = 1.0 / max(1, spans[t].size + spans[t].repeats)
            for i in range(FIXED):
                out[i] = share
            for i in range(FIXED, spans[t].size):
                out[i] = share
            out[0] = share * (1 + spans[t].repeats)
            out += spans[t].size

    cdef Py_ssize_t merge(self, Py_ssize_t size, int32_t* labels, double* sums) noexcept nogil:
        """List the distinct labels among the first ones found, in order, and sum their shares."""
        cdef const int32_t* found = &self.found[0]
        cdef const double* shares = &self.shares[0]
        cdef double* totals = &self.totals[0]
        cdef Py_ssize_t i, count = 0
        cdef double total
        for i in range(size):
            total = totals[found[i]]
            totals[found[i]] = total + shares[i]
            if total == 0 and shares[i] > 0:
                labels[count] = found[i]
                count += 1
        sort_distinct(labels, count, &self.words[0], &self.summary[0], self.summary.shape[0])
        for i in range(count):
            sums[i], totals[labels[i]] = totals[labels[i]], 0
        return count

    cdef void average_leaves(self, Py_ssize_t row, float* out, Py_ssize_t step) noexcept nogil:
        """Write each tree's mean of some values, whose running sums from 0 are in `shares`."""
        cdef const double* running = &self.shares[0]
        cdef Py_ssize_t t
        cdef double total
        cdef Span span
        for t in range(self.spans.shape[1]):
            span = self.spans[row, t]
            total = running[span.size] - running[0]
            if span.repeats:
                total += span.repeats * (running[1] - running[0])
            out[t * step] = total / (span.size + span.repeats)  # 0 / 0 if unusable
            running += span.size

    def weights(self):
        """Return the forest weights as CSR (data, indices, indptr), with sorted indices."""
        cdef Py_ssize_t n_rows = self.spans.shape[0]
        cdef Py_ssize_t room = np.minimum(self.sizes, self.n_labels).sum() + 1
        result = np.empty(room), np.empty(room, np.int32), np.zeros(n_rows + 1, np.int64)
        cdef double[::1] data = result[0]
        cdef int32_t[::1] indices = result[1]
        cdef int64_t[::1] indptr = result[2]
        cdef Py_ssize_t row, i, end = 0
        cdef double per_tree
        with nogil:
            for row in range(n_rows):
                self.gather(row)
                self.spread_shares(row)
                end += self.merge(self.sizes[row], &indices[end], &data[end])
                per_tree, indptr[row + 1] = 1.0 / max(1, self.n_usable[row]), end
                for i in range(indptr[row], end):
                    data[i] *= per_tree
        return result[0][:end], result[1][:end], result[2]

    def scores(
        self, const double[::1] influence, const int32_t[::1] indices, const int64_t[::1] indptr
    ):
        """Return (trees, rows) leaf means of an influence that is laid out like the weights."""
        result = np.empty((self.spans.shape[1], self.spans.shape[0]), np.float32)
        cdef float[:, ::1] scores = result
        cdef double[::1] by_label = np.empty(self.n_labels)
        cdef Py_ssize_t row, i
        cdef double total
        with nogil:
            for row in range(scores.shape[1]):
                for i in range(indptr[row], indptr[row + 1]):
                    by_label[indices[i]] = influence[i]
                self.gather(row)
                total = self.shares[0] = 0
                for i in range(self.sizes[row]):
                    total += by_label[self.found[i]]
                    self.shares[i + 1] = total
                self.average_leaves(row, &scores[0, row], scores.shape[1])
        return result
