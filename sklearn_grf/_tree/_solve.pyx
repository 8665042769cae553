"""Solve each row's local moment equation."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int64_t

from ._linalg cimport solve_in_place


def solve_moments(
    const double[:, ::1] moments,
    const int64_t[:, ::1] left,
    const int64_t[:, ::1] right,
    const double[:, :] ridge,
    const double[:, :, :] contrasts,
):
    """Return c'theta with (A + diag(ridge)) theta = b, and its derivative in the moments.

    A and b are moments[row][left] and moments[row][right], of shapes (m, m) and (m, D).
    `ridge` is (rows, m) and `contrasts` (rows, T, m). The results are (rows, T * D) and
    (T * D, rows, moments). The derivative turns a leaf's moments into its tree's score.
    A singular system gives NaN estimates.
    """
    cdef Py_ssize_t n_rows = moments.shape[0], m = left.shape[0], D = right.shape[1]
    cdef Py_ssize_t T = contrasts.shape[1], width = m + D + m, row, i, j, t, d
    result = np.empty((n_rows, T * D)), np.zeros((T * D, n_rows, moments.shape[1]))
    cdef double[:, ::1] estimates = result[0], system = np.empty((m, width))
    cdef double[:, :, ::1] derivatives = result[1]
    cdef double lever, estimate
    cdef double* derivative
    with nogil:
        for row in range(n_rows):
            for i in range(m):
                for j in range(m):
                    system[i, j] = moments[row, left[i, j]]
                    system[i, m + D + j] = i == j
                system[i, i] += ridge[row, i]
                for d in range(D):
                    system[i, m + d] = moments[row, right[i, d]]
            if not solve_in_place(&system[0, 0], m, width, 1e-10 * moments[row, 0]):
                for i in range(T * D):
                    estimates[row, i] = NAN
                continue
            for t in range(T):
                for d in range(D):
                    estimate, derivative = 0, &derivatives[t * D + d, row, 0]
                    for i in range(m):
                        estimate += contrasts[row, t, i] * system[i, m + d]
                        lever = 0
                        for j in range(m):
                            lever += contrasts[row, t, j] * system[j, m + D + i]
                        derivative[right[i, d]] += lever
                        for j in range(m):
                            derivative[left[i, j]] -= lever * system[j, m + d]
                    estimates[row, t * D + d] = estimate
    return result
