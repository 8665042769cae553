"""Forest weights from leaf members. The cost follows the leaves visited, not the training rows."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from ._sort cimport sort_distinct
from ._types cimport LONG_LEAF, Tree


cdef enum:
    FIXED = 12  # members copied at once, which covers most leaves


cdef struct Span:
    int64_t start
    int32_t size
    int32_t repeats  # of the first member, which the span leaves out


cdef inline Span span_of(const int32_t* members, int64_t start, int64_t end) noexcept nogil:
    """Skip the run that opens a long leaf. A pure node's can hold a large share of all rows."""
    cdef int64_t half, last = start, remaining = end - start
    if remaining >= LONG_LEAF and members[start + 1] == members[start]:
        while remaining > 1:
            half = remaining >> 1
            last += half * (members[last + half] == members[start])
            remaining -= half
    return Span(last, end - last, last - start)


cdef class Neighbours:
    """The members of the leaves that a block of rows falls in."""

    cdef Span[:, ::1] spans  # (rows, trees); empty where a tree is unusable
    cdef const int32_t[::1] members
    cdef Py_ssize_t n_labels
    cdef object sizes  # per row, members counted with repeats
    cdef readonly object n_usable  # trees per row

    def __init__(
        self, trees, lists, const int32_t[::1] leaves, Py_ssize_t n_rows,
        const int64_t[::1] member_start, members, n_labels,
    ):
        cdef const Tree[::1] table = trees.table
        cdef const int32_t[::1] rows = lists.rows
        cdef const int64_t[::1] starts = lists.starts, offsets = lists.offsets
        cdef Py_ssize_t t, i, row
        cdef const int64_t* leaf
        cdef Span span
        self.members, self.n_labels = members, n_labels
        self.spans = np.zeros((n_rows, len(trees)), "i8, i4, i4")
        self.sizes, self.n_usable = np.zeros((2, n_rows), np.int64)
        cdef int64_t[::1] sizes = self.sizes, n_usable = self.n_usable
        with nogil:
            for t in range(table.shape[0]):
                for i in range(offsets[t + 1] - offsets[t]):
                    if leaves[offsets[t] + i] >= 0:
                        row = rows[starts[t] + i]
                        leaf = &member_start[table[t].leaf_start + leaves[offsets[t] + i]]
                        self.spans[row, t] = span = span_of(&self.members[0], leaf[0], leaf[1])
                        sizes[row] += span.size
                        n_usable[row] += 1

    cdef void gather(self, Py_ssize_t row, int32_t* out) noexcept nogil:
        """Copy a row's members, leaf after leaf.

        Copies of fixed length do not branch on the leaf's size, so their cache misses overlap.
        """
        cdef Py_ssize_t t, last_fixed = self.members.shape[0] - FIXED
        cdef Span span
        for t in range(self.spans.shape[1]):
            span = self.spans[row, t]
            if span.size <= FIXED and span.start <= last_fixed:
                memcpy(out, &self.members[span.start], FIXED * sizeof(int32_t))
            else:
                memcpy(out, &self.members[span.start], span.size * sizeof(int32_t))
            out += span.size

    def weights(self):
        """Return the forest weights as CSR (data, indices, indptr), with sorted indices."""
        cdef Py_ssize_t n_rows = self.spans.shape[0], most = self.sizes.max() + FIXED
        cdef Py_ssize_t room = np.minimum(self.sizes, self.n_labels).sum() + 1
        result = np.empty(room), np.empty(room, np.int32), np.zeros(n_rows + 1, np.int64)
        cdef double[::1] data = result[0], totals = np.zeros(self.n_labels), shares = np.empty(most)
        cdef int32_t[::1] indices = result[1], found = np.empty(most, np.int32)
        cdef int64_t[::1] indptr = result[2], sizes = self.sizes, n_usable = self.n_usable
        cdef uint32_t[::1] words = np.zeros(self.n_labels // 32 + 1, np.uint32)
        cdef uint32_t[::1] summary = np.zeros(self.n_labels // 1024 + 1, np.uint32)
        cdef Py_ssize_t row, i, start, end = 0
        cdef double per_tree
        with nogil:
            for row in range(n_rows):
                per_tree = 1.0 / max(1, n_usable[row])
                self.gather(row, &found[0])
                spread_shares(&self.spans[row, 0], self.spans.shape[1], &shares[0])
                start = end
                end += tally(&found[0], &shares[0], sizes[row], &totals[0], &indices[start])
                sort_distinct(&indices[start], end - start, &words[0], &summary[0], summary.shape[0])
                for i in range(start, end):
                    data[i], totals[indices[i]] = totals[indices[i]] * per_tree, 0
                indptr[row + 1] = end
        return result[0][:end], result[1][:end], result[2]

    def scores(self, const double[::1] influence, const int32_t[::1] indices, const int64_t[::1] indptr):
        """Return (trees, rows) leaf means of an influence that is laid out like the weights."""
        result = np.empty((self.spans.shape[1], self.spans.shape[0]), np.float32)
        cdef Py_ssize_t row, t, i, most = self.sizes.max() + FIXED
        cdef float[:, ::1] scores = result
        cdef double[::1] by_label = np.empty(self.n_labels), running = np.zeros(most)
        cdef int32_t[::1] found = np.empty(most, np.int32)
        cdef int64_t[::1] sizes = self.sizes
        cdef double total
        cdef Span span
        with nogil:
            for row in range(self.spans.shape[0]):
                for i in range(indptr[row], indptr[row + 1]):
                    by_label[indices[i]] = influence[i]
                self.gather(row, &found[0])
                total = 0
                for i in range(sizes[row]):
                    total += by_label[found[i]]
                    running[i + 1] = total
                i = 0
                for t in range(self.spans.shape[1]):
                    span = self.spans[row, t]
                    total = running[i + span.size] - running[i]
                    if span.repeats:
                        total += span.repeats * by_label[found[i]]
                    scores[t, row] = total / (span.size + span.repeats)  # 0 / 0 if unusable
                    i += span.size
        return result


cdef Py_ssize_t tally(
    const int32_t* labels, const double* shares, Py_ssize_t size, double* totals, int32_t* distinct
) noexcept nogil:
    """Add up the shares of each label, and list the labels met."""
    cdef Py_ssize_t i, count = 0
    cdef double total
    for i in range(size):
        total = totals[labels[i]]
        totals[labels[i]] = total + shares[i]
        if total == 0:
            distinct[count] = labels[i]
            count += 1
    return count


cdef void spread_shares(const Span* spans, Py_ssize_t n_trees, double* out) noexcept nogil:
    """Write each gathered member's share of its leaf."""
    cdef Py_ssize_t t, i
    cdef double share
    for t in range(n_trees):
        share = 1.0 / max(1, spans[t].size + spans[t].repeats)
        for i in range(FIXED):
            out[i] = share
        for i in range(FIXED, spans[t].size):
            out[i] = share
        out[0] = share * (1 + spans[t].repeats)
        out += spans[t].size
