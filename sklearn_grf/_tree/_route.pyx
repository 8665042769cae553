"""The only traversal: it serves the honest refill, out-of-bag values and prediction."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ._types cimport Node, Tree, leaf_code, level_of

cdef enum:
    BATCH = 512  # rows on their way down at once; their features stay in cache


cdef struct Plain:
    char unused

cdef struct General:
    char unused

ctypedef fused Splits:
    Plain
    General


cdef inline bint goes_right(
    Splits* tag, const Node* node, double value, const uint64_t* level_sets
) noexcept nogil:
    cdef Py_ssize_t level
    if Splits is Plain:
        return value > node.threshold
    else:
        if node.categorical:
            level = level_of(value)
            return (level_sets[<Py_ssize_t>node.threshold + (level >> 6)] >> (level & 63)) & 1
        return (value > node.threshold) | ((value != value) & node.missing_right)


cdef void descend(
    Splits* tag, const Node* nodes, const uint64_t* level_sets, const double* X,
    Py_ssize_t n_features, const int32_t* rows, Py_ssize_t size, int32_t* at,
) noexcept nogil:
    """Move a batch of rows from node `at` to a leaf code, all one level at a time.

    Rows are independent and nothing branches on the data, so the processor overlaps their steps.
    """
    cdef int32_t active[BATCH + 1]
    cdef const double* features[BATCH]
    cdef Py_ssize_t i, position, remaining
    cdef const Node* node
    cdef int32_t child
    for i in range(size):
        active[i], features[i] = i, X + rows[i] * n_features
    while size:
        remaining = 0
        for i in range(size):
            position = active[i]
            node = nodes + at[position]
            child = (&node.left)[goes_right(tag, node, features[position][node.feature], level_sets)]
            at[position] = child
            active[remaining] = position
            remaining += <uint32_t>~child >> 31
        size = remaining


def route(trees, const double[:, ::1] X, lists):
    """Return the leaf, numbered within its tree, of every (tree, row) pair in `lists`."""
    cdef const Tree[::1] table = trees.table
    cdef const Node[::1] nodes = trees.nodes
    cdef const uint64_t[::1] level_sets = trees.level_sets
    cdef const int32_t[::1] rows = lists.rows
    cdef const int64_t[::1] starts = lists.starts, offsets = lists.offsets
    result = np.empty(offsets[table.shape[0]], np.int32)
    cdef int32_t[::1] leaves = result
    cdef Py_ssize_t t, i, done, size
    cdef int32_t* at
    cdef Tree tree
    with nogil:
        for t in range(table.shape[0]):
            tree, done = table[t], 0
            while done < offsets[t + 1] - offsets[t]:
                size = min(<Py_ssize_t>BATCH, offsets[t + 1] - offsets[t] - done)
                at = &leaves[offsets[t] + done]
                for i in range(size):
                    at[i] = tree.root
                if tree.root >= 0 and tree.plain:
                    descend(<Plain*>NULL, &nodes[tree.node_start], NULL, &X[0, 0], X.shape[1],
                            &rows[starts[t] + done], size, at)
                elif tree.root >= 0:
                    descend(<General*>NULL, &nodes[tree.node_start], &level_sets[tree.level_start],
                            &X[0, 0], X.shape[1], &rows[starts[t] + done], size, at)
                for i in range(size):
                    at[i] = leaf_code(at[i])
                done += size
    return result
