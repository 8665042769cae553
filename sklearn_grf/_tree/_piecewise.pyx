"""Piecewise linear functions of one feature, with a value of their own where it is missing."""

import numpy as np


def locate(const double[::1] knots, const double[:] values):
    """Return each value's knot and its way to the next. Missing values get the row after them."""
    result = np.empty(values.shape[0], np.intp), np.empty(values.shape[0])
    cdef Py_ssize_t[::1] index = result[0]
    cdef double[::1] way = result[1]
    cdef Py_ssize_t i, at, half, remaining, last = knots.shape[0] - 1
    cdef double value
    if last < 0:
        raise ValueError("A curve needs a knot.")
    with nogil:
        for i in range(values.shape[0]):
            value, at, remaining = values[i], 0, last + 1
            while remaining > 1:
                half = remaining >> 1
                at += half & -<Py_ssize_t>(knots[at + half] <= value)
                remaining -= half
            index[i], way[i] = at if value == value else last + 1, 0
            if at < last and value > knots[0]:
                way[i] = (value - knots[at]) / (knots[at + 1] - knots[at])
    return result


def add_values(
    double[:, :] out, const double[:, :] table, const Py_ssize_t[:] index, const double[:] way
):
    """Add (functions, rows) values. `table` holds each function at the knots, then if missing."""
    cdef Py_ssize_t i, f, at, following, last = table.shape[1] - 1
    if out.shape[0] != table.shape[0] or out.shape[1] != index.shape[0] or last < 0:
        raise ValueError("The table does not fit the rows.")
    with nogil:
        for f in range(table.shape[0]):
            for i in range(index.shape[0]):
                at, following = min(index[i], last), min(index[i] + 1, last)
                out[f, i] += table[f, at] + way[i] * (table[f, following] - table[f, at])
