from libc.stdint cimport int32_t

from ._node cimport Candidate, Splitter


cdef Py_ssize_t list_by_bins(Splitter* self, Py_ssize_t n_drawn) noexcept nogil
cdef void focus_on_best_edge(Splitter* self, Candidate* candidate) noexcept nogil
cdef void sort_feature(Splitter* self, int32_t feature, Py_ssize_t slot) noexcept nogil
cdef void order_by_bin(Splitter* self, const Candidate* candidate) noexcept nogil
