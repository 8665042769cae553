from libc.stdint cimport int32_t

from ._node cimport Candidate, Split, Splitter


cdef bint find_split(Splitter* self, Split* best) noexcept nogil
cdef const int32_t* order_of(
    Splitter* self, const Candidate* candidate, Py_ssize_t spare
) noexcept nogil
