"""Coordinate ascent for one fold of `_refine._shrinkage`, which states the model."""

import numpy as np

from libc.math cimport exp, sqrt
from libc.stdint cimport int64_t

cdef enum:
    PRODUCT = 2  # kinds below it belong to one feature, the others to two


cdef class Ascent:
    cdef const double[:, ::1] gram
    cdef const int64_t[:, ::1] groups  # kind, first feature, last feature, first column, width
    cdef const double[::1] eigenvalues, grid
    cdef const double[:, ::1] eigenvectors  # row c holds the group's c-th one
    cdef readonly double[::1] coefficients, gradient, inclusion
    cdef double[:, ::1] used  # the inclusion of each feature's line and curve
    cdef double[::1] rotated, posterior, step

    def __init__(self, gram, cross, groups, eigenvalues, eigenvectors, grid, n_features):
        self.gram, self.groups, self.grid = gram, groups, grid
        self.eigenvalues, self.eigenvectors = eigenvalues, eigenvectors
        self.coefficients, self.gradient = np.zeros(len(cross)), cross.copy()
        self.inclusion, self.used = np.zeros(len(groups)), np.zeros((2, n_features))
        self.rotated, self.step = np.empty((2, eigenvectors.shape[1]))
        self.posterior = np.empty(len(grid))

    def sweep(self, double noise, const double[:, :, ::1] priors):
        """Update every group. Return the posterior counts, laid out like the priors."""
        result = np.zeros_like(priors)
        cdef double[:, :, ::1] counts = result
        cdef Py_ssize_t g, s, kind, first, last
        cdef double support
        with nogil:
            for g in range(self.groups.shape[0]):
                kind, first, last = self.groups[g, 0], self.groups[g, 1], self.groups[g, 2]
                if kind < PRODUCT:
                    support = self.used[1 - kind, first]
                else:
                    support = self.in_use(first) * self.in_use(last)
                for s in range(self.grid.shape[0]):
                    self.posterior[s] = (
                        (1 - support) * priors[kind, 0, s] + support * priors[kind, 1, s]
                    )
                self.weigh_scales(self.groups[g, 3], self.groups[g, 4], noise)
                self.move_to_mean(self.groups[g, 3], self.groups[g, 4])
                for s in range(self.grid.shape[0]):
                    counts[kind, 0, s] += (1 - support) * self.posterior[s]
                    counts[kind, 1, s] += support * self.posterior[s]
                self.inclusion[g] = 1 - self.posterior[0]
                if kind < PRODUCT:
                    self.used[kind, first] = self.inclusion[g]
        return result

    cdef inline double in_use(self, Py_ssize_t feature) noexcept nogil:
        return max(self.used[0, feature], self.used[1, feature])

    cdef inline double gain(self, Py_ssize_t s, Py_ssize_t column, Py_ssize_t top) noexcept nogil:
        """The posterior mean per unit of evidence. The grid is relative to the top eigenvalue."""
        cdef double scale = self.grid[s] / (self.eigenvalues[top] + 1e-6)
        return scale / (1 + scale * self.eigenvalues[column])

    cdef void weigh_scales(self, Py_ssize_t start, Py_ssize_t width, double noise) noexcept nogil:
        """Turn the prior over the grid into the posterior."""
        cdef Py_ssize_t i, j, s, top = start + width - 1, widest = self.grid.shape[0] - 1
        cdef double fit, remaining, total = 0, best = 0
        for i in range(width):
            self.rotated[i] = 0
            for j in range(width):
                self.rotated[i] += self.eigenvectors[start + i, j] * (
                    self.gradient[start + j]
                    + self.eigenvalues[start + i] * self.coefficients[start + j]
                )
            best += self.gain(widest, start + i, top) * self.rotated[i] ** 2
        for s in range(widest + 1):
            fit, remaining = 0, 1
            for i in range(width):
                fit += self.gain(s, start + i, top) * self.rotated[i] ** 2
                remaining *= sqrt(1 - self.gain(s, start + i, top) * self.eigenvalues[start + i])
            self.posterior[s] *= remaining * exp((fit - best) / (2 * noise))
            total += self.posterior[s]
        for s in range(widest + 1):
            self.posterior[s] /= total

    cdef void move_to_mean(self, Py_ssize_t start, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t i, j, s
        cdef double mean, change
        cdef double* gradient = &self.gradient[0]
        cdef const double* row
        for j in range(width):
            self.step[j] = -self.coefficients[start + j]
        for i in range(width):
            mean = 0
            for s in range(self.grid.shape[0]):
                mean += self.posterior[s] * self.gain(s, start + i, start + width - 1)
            for j in range(width):
                self.step[j] += mean * self.rotated[i] * self.eigenvectors[start + i, j]
        for j in range(width):
            change, row = self.step[j], &self.gram[start + j, 0]
            self.coefficients[start + j] += change
            for i in range(self.gradient.shape[0]):
                gradient[i] -= change * row[i]
