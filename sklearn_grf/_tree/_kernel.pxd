from libc.stdint cimport int32_t, int64_t, uint32_t


cdef struct Span:
    int64_t start
    int32_t size
    int32_t repeats  # of the first member, which the span leaves out


cdef class Neighbours:
    cdef Span[:, ::1] spans  # (rows, trees); empty where a tree is unusable
    cdef const int32_t[::1] members
    cdef Py_ssize_t n_labels
    cdef int64_t[::1] sizes  # per row, members counted with repeats
    cdef readonly int64_t[::1] n_usable  # trees per row
    # Scratch for one row. `totals`, `words` and `summary` are all zero between calls.
    cdef int32_t[::1] found
    cdef double[::1] shares, totals
    cdef uint32_t[::1] words, summary

    cdef void gather(self, Py_ssize_t row) noexcept nogil
    cdef void spread_shares(self, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t merge(self, Py_ssize_t size, int32_t* labels, double* sums) noexcept nogil
    cdef void average_leaves(self, Py_ssize_t row, float* out, Py_ssize_t step) noexcept nogil
