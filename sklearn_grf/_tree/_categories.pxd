from libc.stdint cimport int32_t, uint64_t

from ._node cimport Candidate, Splitter


cdef void assess_levels(Splitter* self, Candidate* candidate) noexcept nogil
cdef void order_by_level(Splitter* self, int32_t feature, int32_t* order) noexcept nogil
cdef void write_level_set(
    const Splitter* self, int32_t feature, Py_ssize_t n_left, uint64_t* words
) noexcept nogil
