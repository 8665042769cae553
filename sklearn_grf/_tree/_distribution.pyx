"""Quantiles and distribution functions of leaf members, without sorting them all.

Labels rise with the outcome. A histogram of them shows which few bins hold the quantiles, and only
the members of those are sorted.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ._kernel cimport Neighbours
from ._sort cimport count_below

cdef enum:
    MOST_BINS = 2048


cdef class Distribution:
    """The weighted labels around each row of a block."""

    cdef Neighbours near
    cdef const double[::1] weights  # by label; None if all are 1
    cdef int32_t[::1] labels
    cdef double[::1] cumulative
    cdef double edges[MOST_BINS + 1]  # the weight before each bin
    cdef uint8_t wanted[MOST_BINS]

    def __init__(self, Neighbours neighbours, weights):
        self.near, self.weights = neighbours, weights
        self.labels = np.empty_like(neighbours.found)
        self.cumulative = np.empty_like(neighbours.shares)

    cdef Py_ssize_t load(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t i, size = self.near.sizes[row]
        self.near.gather(row)
        self.near.spread_shares(row)
        if self.weights is not None:
            for i in range(size):
                self.near.shares[i] *= self.weights[self.near.found[i]]
        return size

    cdef Py_ssize_t count_in_bins(self, Py_ssize_t size, int shift) noexcept nogil:
        cdef const int32_t* found = &self.near.found[0]
        cdef const double* shares = &self.near.shares[0]
        cdef Py_ssize_t i, n_bins = (self.near.n_labels >> shift) + 1
        cdef double total = 0
        memset(self.wanted, 0, n_bins)
        memset(self.edges, 0, (n_bins + 1) * sizeof(double))
        for i in range(size):
            self.edges[1 + (found[i] >> shift)] += shares[i]
        for i in range(n_bins + 1):
            total += self.edges[i]
            self.edges[i] = total
        return n_bins

    cdef Py_ssize_t sort_wanted(self, Py_ssize_t size, int shift) noexcept nogil:
        """List the labels in the wanted bins, each with all the weight up to and including it."""
        cdef int32_t* found = &self.near.found[0]
        cdef double* shares = &self.near.shares[0]
        cdef Py_ssize_t i, count = 0
        cdef int32_t bin
        cdef double total = 0
        for i in range(size):
            if self.wanted[found[i] >> shift]:
                found[count], shares[count] = found[i], shares[i]
                count += 1
        count = self.near.merge(count, &self.labels[0], &self.cumulative[0])
        for i in range(count):
            bin = self.labels[i] >> shift
            total = max(total, self.edges[bin]) + self.cumulative[i]
            if i + 1 == count or self.labels[i + 1] >> shift != bin:
                total = self.edges[bin + 1]  # the same sum, as it was rounded there
            self.cumulative[i] = total
        return count

    def quantiles(self, const double[:, ::1] levels):
        """Return the first label to reach each of (rows, L) levels, allowing for rounding.

        Also return the shares of the weight below it and up to it, and each row's mean weight.
        """
        shape = levels.shape[0], levels.shape[1]
        result = np.zeros(shape, np.int32), np.zeros((2, *shape)), np.ones(shape[0])
        cdef int32_t[:, ::1] labels = result[0]
        cdef double[:, :, ::1] around = result[1]
        cdef double[::1] mean_weights = result[2], goals = np.empty(shape[1])
        cdef Py_ssize_t row, j, at, size, n_bins
        cdef double total, before
        cdef int shift
        with nogil:
            for row in range(levels.shape[0]):
                size, shift = self.load(row), 0
                while self.near.n_labels >> shift >= min(<Py_ssize_t>MOST_BINS, 16 + size // 8):
                    shift += 1
                n_bins = self.count_in_bins(size, shift)
                total = self.edges[n_bins]
                if not total > 0:
                    continue
                for j in range(levels.shape[1]):
                    goals[j] = min(max((levels[row, j] - 1e-9) * total, 5e-324), total)
                    self.wanted[count_below(&self.edges[1], n_bins - 1, goals[j])] = True
                size = self.sort_wanted(size, shift)
                mean_weights[row] = total / self.near.n_usable[row]
                for j in range(levels.shape[1]):
                    at = count_below(&self.cumulative[0], size - 1, goals[j])
                    labels[row, j] = self.labels[at]
                    before = self.cumulative[at - 1] if at else 0
                    around[0, row, j] = max(before, self.edges[labels[row, j] >> shift]) / total
                    around[1, row, j] = self.cumulative[at] / total
        return result

    def weights_between(self, const double[::1] limits):
        """Return (rows, limits + 1) weights of the labels that increasing limits separate."""
        result = np.zeros((self.near.spans.shape[0], limits.shape[0] + 1))
        cdef double[:, ::1] sums = result
        cdef Py_ssize_t row, i, size
        cdef int32_t* found = &self.near.found[0]
        with nogil:
            for row in range(sums.shape[0]):
                size = self.load(row)
                for i in range(size):
                    found[i] = count_below(&limits[0], limits.shape[0], found[i])
                for i in range(size):
                    sums[row, found[i]] += self.near.shares[i]
        return result

    def scores(self, const int32_t[:] limits, const double[:] centres, const double[:] scales):
        """Return (trees, rows) leaf means of weight * (1{label < limit} - centre) * scale."""
        result = np.empty((self.near.spans.shape[1], limits.shape[0]), np.float32)
        cdef float[:, ::1] scores = result
        cdef const int32_t* found = &self.near.found[0]
        cdef double* running = &self.near.shares[0]
        cdef Py_ssize_t row, i
        cdef double total, value
        cdef double values[2]
        cdef bint weighted = self.weights is not None
        with nogil:
            for row in range(scores.shape[1]):
                self.near.gather(row)
                values[0], values[1] = -centres[row] * scales[row], (1 - centres[row]) * scales[row]
                total = running[0] = 0
                for i in range(self.near.sizes[row]):
                    value = values[found[i] < limits[row]]
                    total += value * self.weights[found[i]] if weighted else value
                    running[i + 1] = total
                self.near.average_leaves(row, &scores[0, row], scores.shape[1])
        return result
