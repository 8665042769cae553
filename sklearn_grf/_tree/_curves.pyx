"""Weighted Kaplan-Meier and Nelson-Aalen curves from forest weights that are sorted by time."""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t


cdef struct Steps:
    # One row's curve: it falls to survival[j] at time[j].
    Py_ssize_t size
    double* time
    double* survival
    double* hazard
    double* at_risk


cdef class Curves:
    cdef const double[::1] data, time, event
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr
    cdef double[:, ::1] scratch
    cdef bint nelson_aalen

    def __init__(self, weights, time, event, nelson_aalen):
        self.data, self.indices, self.indptr = weights
        self.time, self.event, self.nelson_aalen = time, event, nelson_aalen
        self.scratch = np.empty((5, np.diff(self.indptr).max() + 1))

    cdef Steps steps(self, Py_ssize_t row) noexcept nogil:
        cdef Steps steps = Steps(
            0, &self.scratch[0, 0], &self.scratch[1, 0], &self.scratch[2, 0], &self.scratch[3, 0]
        )
        cdef Py_ssize_t j, i = self.indptr[row + 1] - 1, start = self.indptr[row]
        cdef Py_ssize_t first = self.scratch.shape[1] - 1
        cdef double at_risk = 0, deaths, time, survival = 1
        while i >= start:  # from the last time back, so that risk sets are sums, not differences
            time, deaths = self.time[self.indices[i]], 0
            while i >= start and self.time[self.indices[i]] == time:
                at_risk += self.data[i]
                deaths += self.data[i] * self.event[self.indices[i]]
                i -= 1
            steps.time[first], steps.hazard[first], steps.at_risk[first] = time, deaths, at_risk
            first -= deaths > 0
        first += 1
        steps.size = self.scratch.shape[1] - first
        steps.time += first
        steps.hazard += first
        steps.at_risk += first
        for j in range(steps.size):
            steps.hazard[j] /= steps.at_risk[j]
            survival *= exp(-steps.hazard[j]) if self.nelson_aalen else 1 - steps.hazard[j]
            steps.survival[j] = survival
        return steps

    def survival(self, const double[::1] times):
        """Return (rows, times) survival probabilities at increasing times."""
        result = np.empty((self.indptr.shape[0] - 1, times.shape[0]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t row, i, j
        cdef Steps steps
        with nogil:
            for row in range(out.shape[0]):
                steps, j = self.steps(row), 0
                for i in range(times.shape[0]):
                    while j < steps.size and steps.time[j] <= times[i]:
                        j += 1
                    out[row, i] = steps.survival[j - 1] if j else 1
        return result

    def summary(self, double horizon, bint integrate):
        """Return S(horizon), or its integral from 0, and each weighted row's influence on it."""
        result = np.empty(self.indptr.shape[0] - 1), np.empty(self.data.shape[0])
        cdef double[::1] estimates = result[0], influence = result[1]
        cdef double* lever = &self.scratch[4, 0]  # the derivative in deaths at each step, negated
        cdef Py_ssize_t row, i, j, size
        cdef double tail, end, expected, time
        cdef Steps steps
        with nogil:
            for row in range(estimates.shape[0]):
                steps, size = self.steps(row), 0
                while size < steps.size and steps.time[size] <= horizon:
                    size += 1
                end = horizon
                tail = 0 if integrate else steps.survival[size - 1] if size else 1
                for j in range(size - 1, -1, -1):
                    tail += integrate * steps.survival[j] * (end - steps.time[j])
                    end, lever[j] = steps.time[j], tail / steps.at_risk[j]
                    if not self.nelson_aalen and steps.hazard[j] < 1:
                        lever[j] /= 1 - steps.hazard[j]
                estimates[row] = tail + integrate * end
                j, expected = 0, 0
                for i in range(self.indptr[row], self.indptr[row + 1]):
                    time = self.time[self.indices[i]]
                    while j < size and steps.time[j] <= time:
                        expected += lever[j] * steps.hazard[j]
                        j += 1
                    influence[i] = expected
                    if j and steps.time[j - 1] == time:
                        influence[i] -= lever[j - 1] * self.event[self.indices[i]]
        return result


def concordance(
    const double[::1] time, const double[::1] event, const int64_t[::1] risk_rank,
    const double[::1] weights,
):
    """Return the weight of concordant pairs, ties counting half, and of comparable pairs.

    Rows come latest first, censored before events at equal times. Ranks count from 1.
    """
    cdef Py_ssize_t i, start = 0, end, rank, size = time.shape[0]
    cdef double[::1] fenwick = np.zeros(size + 1)
    cdef double concordant = 0, comparable = 0, later = 0
    with nogil:
        while start < size:
            end = start
            while end < size and time[end] == time[start] and event[end] == event[start]:
                comparable += event[end] * weights[end] * later
                concordant += event[end] * weights[end] / 2 * (
                    weight_up_to(&fenwick[0], risk_rank[end] - 1)
                    + weight_up_to(&fenwick[0], risk_rank[end])
                )
                end += 1
            for i in range(start, end):
                later += weights[i]
                rank = risk_rank[i]
                while rank <= size:
                    fenwick[rank] += weights[i]
                    rank += rank & -rank
            start = end
    return concordant, comparable


cdef inline double weight_up_to(const double* fenwick, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank:
        total += fenwick[rank]
        rank &= rank - 1
    return total
