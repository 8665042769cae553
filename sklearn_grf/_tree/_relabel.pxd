from ._node cimport Splitter

# Fills the splitter's labels; False means that the node is a leaf.
ctypedef bint (*Relabeler)(Splitter*) noexcept nogil

cdef Relabeler relabeler(str name) except NULL
