"""Fill leaves with estimation rows: pruning, leaf means and leaf members."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from ._types cimport LONG_LEAF, Node, Tree, leaf_code

from ._layout import NODE, Trees


cdef struct Pruner:
    int32_t* leaf_sizes
    int32_t* node_sizes
    int32_t* new_leaves
    int32_t** links  # where the pruned tree wants each old node; NULL if it is dropped
    int32_t n_leaves


cdef inline int32_t size_of(const Pruner* self, int32_t child) noexcept nogil:
    return (self.node_sizes + child if child >= 0 else self.leaf_sizes + leaf_code(child))[0]


cdef inline void attach(Pruner* self, int32_t child, int32_t* link) noexcept nogil:
    if child >= 0:
        self.links[child] = link
    elif size_of(self, child) == 0:
        link[0] = leaf_code(-1)
    else:
        link[0] = leaf_code(self.n_leaves)
        self.new_leaves[leaf_code(child)] = self.n_leaves
        self.n_leaves += 1


cdef void prune_tree(
    Pruner* self, Tree* tree, const Node* nodes, Node* out, int32_t min_rows
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t left, right, root = 0, n_kept = 0
    for i in range(tree.n_nodes - 1, -1, -1):
        self.node_sizes[i] = size_of(self, nodes[i].left) + size_of(self, nodes[i].right)
        self.links[i] = NULL
    self.n_leaves = 0
    attach(self, tree.root, &root)
    for i in range(tree.n_nodes):
        if self.links[i] == NULL:
            continue
        left, right = size_of(self, nodes[i].left), size_of(self, nodes[i].right)
        if min(left, right) < min_rows:
            attach(self, nodes[i].left if left >= right else nodes[i].right, self.links[i])
            continue
        out[n_kept] = nodes[i]
        self.links[i][0] = n_kept
        attach(self, nodes[i].left, &out[n_kept].left)
        attach(self, nodes[i].right, &out[n_kept].right)
        n_kept += 1
    tree.root, tree.n_nodes, tree.n_leaves = root, n_kept, self.n_leaves


def prune(trees, lists, int32_t[::1] leaves, int32_t min_rows):
    """Replace each split with fewer than `min_rows` estimation rows on a side by its other side.

    `leaves`, from `route`, is renumbered in place. Rows of a dropped side get -1, which only
    happens when `min_rows` is above 1.
    """
    new_table = trees.table.copy()
    new_nodes = np.empty(new_table["n_nodes"].sum(), NODE)
    cdef Tree[::1] table = new_table
    cdef const Node[::1] nodes = trees.nodes
    cdef Node[::1] out = new_nodes
    cdef const int64_t[::1] offsets = lists.offsets
    cdef Py_ssize_t t, i, n_nodes = 0, n_leaves = 0, most = new_table["n_nodes"].max() + 1
    cdef int32_t[:, ::1] scratch = np.empty((3, most + 1), np.int32)
    cdef Py_ssize_t[::1] links = np.empty(most, np.intp)
    # Entry 0 of each scratch row serves the empty leaf, -1.
    cdef Pruner self = Pruner(
        &scratch[0, 1], &scratch[1, 1], &scratch[2, 1], <int32_t**>&links[0], 0
    )
    with nogil:
        for t in range(table.shape[0]):
            for i in range(-1, table[t].n_leaves):
                self.leaf_sizes[i], self.new_leaves[i] = 0, -1
            for i in range(offsets[t], offsets[t + 1]):
                self.leaf_sizes[leaves[i]] += 1
            prune_tree(&self, &table[t], &nodes[table[t].node_start], &out[n_nodes], min_rows)
            for i in range(offsets[t], offsets[t + 1]):
                leaves[i] = self.new_leaves[leaves[i]]
            table[t].node_start, table[t].leaf_start = n_nodes, n_leaves
            n_nodes += table[t].n_nodes
            n_leaves += table[t].n_leaves
    return Trees(new_table, new_nodes[:n_nodes], trees.level_sets)


def leaf_sizes(trees, lists, const int32_t[::1] leaves):
    """Count the estimation rows of every leaf. Leaves are numbered from the first tree given."""
    cdef const Tree[::1] table = trees.table
    cdef const int64_t[::1] offsets = lists.offsets
    result = np.zeros(trees.table["n_leaves"].sum(), np.int64)
    cdef int64_t[::1] sizes = result
    cdef Py_ssize_t t, i, first
    with nogil:
        for t in range(table.shape[0]):
            first = table[t].leaf_start - table[0].leaf_start
            for i in range(offsets[t], offsets[t + 1]):
                sizes[first + leaves[i]] += 1
    return result


def leaf_means(trees, lists, const int32_t[::1] leaves, const double[:, ::1] values):
    """Average per-row values over the estimation rows of every leaf."""
    cdef const Tree[::1] table = trees.table
    cdef const int32_t[::1] rows = lists.rows
    cdef const int64_t[::1] offsets = lists.offsets, sizes = leaf_sizes(trees, lists, leaves)
    cdef Py_ssize_t t, i, j, first, width = values.shape[1]
    result = np.zeros((sizes.shape[0], width))
    cdef double[:, ::1] means = result
    cdef double* total
    cdef const double* row
    cdef double share
    with nogil:
        for t in range(table.shape[0]):
            first = table[t].leaf_start - table[0].leaf_start
            for i in range(offsets[t], offsets[t + 1]):
                total, row = &means[first + leaves[i], 0], &values[rows[i], 0]
                for j in range(width):
                    total[j] += row[j]
        for i in range(sizes.shape[0]):
            share = 1.0 / sizes[i]
            for j in range(width):
                means[i, j] *= share
    return result


cdef void lead_with_majority(int32_t* members, Py_ssize_t size) noexcept nogil:
    """Move all copies of one label to the front: the majority's, if any (Boyer and Moore)."""
    cdef Py_ssize_t i, lead = 0, moved = 0
    cdef int32_t label = 0
    for i in range(size):
        label = label if lead else members[i]
        lead += 1 if members[i] == label else -1
    for i in range(size):
        if members[i] == label:
            members[i], members[moved] = members[moved], label
            moved += 1


def leaf_members(trees, lists, const int32_t[::1] leaves, const int32_t[::1] labels):
    """Return the size of every leaf and, leaf by leaf, the labels of its estimation rows."""
    cdef const Tree[::1] table = trees.table
    cdef const int32_t[::1] rows = lists.rows
    cdef const int64_t[::1] offsets = lists.offsets
    sizes = leaf_sizes(trees, lists, leaves)
    result = np.empty(leaves.shape[0], np.int32)
    cdef int64_t[::1] counts = sizes, cursors = np.cumsum(sizes) - sizes
    cdef int32_t[::1] members = result
    cdef Py_ssize_t t, i, first
    with nogil:
        for t in range(table.shape[0]):
            first = table[t].leaf_start - table[0].leaf_start
            for i in range(offsets[t], offsets[t + 1]):
                members[cursors[first + leaves[i]]] = labels[rows[i]]
                cursors[first + leaves[i]] += 1
        for i in range(counts.shape[0]):
            if counts[i] >= LONG_LEAF:
                lead_with_majority(&members[cursors[i] - counts[i]], counts[i])
    return sizes, result
