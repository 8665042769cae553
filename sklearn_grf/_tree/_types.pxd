# The C view of the record arrays in _layout.py.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

cdef extern from *:
    """
    #if !defined(__GNUC__)
    #define __builtin_prefetch(address)
    #endif
    """
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil


cdef enum:
    LONG_LEAF = 64  # members, from which it pays to read a run of equal ones in one step


cdef packed struct Node:
    double threshold      # for a categorical split, the offset of its level set
    int32_t left          # a node of the same tree, or a leaf code
    int32_t right
    uint16_t feature
    uint8_t missing_right
    uint8_t categorical


cdef packed struct Tree:
    int64_t node_start
    int64_t leaf_start
    int64_t level_start
    int32_t root
    int32_t n_nodes
    int32_t n_leaves
    int32_t plain         # every split is `x <= threshold`, with NaN going left
    uint64_t bag_seed
    uint64_t tree_seed
    uint64_t bag_cut      # a unit is in-bag when its key under each seed is at most the cut
    uint64_t tree_cut


cdef inline int32_t leaf_code(int32_t leaf) noexcept nogil:
    # Its own inverse. Leaf -1 is the empty leaf, for which a tree abstains.
    return -2 - leaf


cdef inline Py_ssize_t level_of(double code) noexcept nogil:
    return 0 if code != code else <Py_ssize_t>code + 1  # missing is a level of its own


cdef inline Py_ssize_t level_words(int32_t n_levels) noexcept nogil:
    return n_levels // 64 + 1
