"""Verify that loaded trees can be walked without leaving their arrays."""

from libc.stdint cimport int32_t, int64_t

from ._types cimport Node, Tree, level_words


cdef inline bint child_is_sound(const Tree* tree, int32_t child, Py_ssize_t parent) noexcept nogil:
    # Children come after their parents, so no walk can loop.
    return parent < child < tree.n_nodes if child >= 0 else -2 - <int64_t>child < tree.n_leaves


def trees_are_sound(trees, const int32_t[::1] n_levels, int64_t n_leaves):
    cdef const Tree[::1] table = trees.table
    cdef const Node[::1] nodes = trees.nodes
    cdef Py_ssize_t t, i, n_words = len(trees.level_sets), leaves_before = 0
    cdef Tree tree
    cdef Node node
    for t in range(table.shape[0]):
        tree = table[t]
        if not (
            0 <= tree.n_nodes and 0 <= tree.node_start <= nodes.shape[0] - tree.n_nodes
            and 0 < tree.n_leaves <= tree.n_nodes + 1 and tree.leaf_start == leaves_before
            and 0 <= tree.level_start <= n_words and child_is_sound(&tree, tree.root, -1)
        ):
            return False
        leaves_before += tree.n_leaves
        for i in range(tree.n_nodes):
            node = nodes[tree.node_start + i]
            if not (
                child_is_sound(&tree, node.left, i) and child_is_sound(&tree, node.right, i)
                and node.feature < n_levels.shape[0] and node.missing_right <= 1
                and node.categorical == (n_levels[node.feature] > 0)
            ):
                return False
            if node.categorical and not (
                0 <= node.threshold
                <= n_words - tree.level_start - level_words(n_levels[node.feature])
            ):
                return False
    return table.shape[0] > 0 and leaves_before == n_leaves
