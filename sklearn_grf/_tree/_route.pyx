"""The only traversal: it serves the honest refill, out-of-bag values and prediction.

A batch of rows goes down together, and nothing branches on the data. While many rows share a
node they are partitioned as a list; after that they step down side by side, each at its own node.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from ._types cimport Node, Tree, leaf_code, level_of, prefetch

cdef enum:
    BATCH = 2048
    BATCH_VALUES = 32768  # of the feature matrix, which should stay in cache
    SHORT_LIST = 12
    MOST_LISTS = 256  # above BATCH / SHORT_LIST
    LANES = 4
    MOST_PREFETCHED = 64  # features; a path reads too few of a wider row to fetch it all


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


cdef struct Batch:
    const Node* nodes
    const uint64_t* level_sets
    const double* X
    # A row is its offset in X, shifted left by 16 bits, plus its position in the batch.
    uint64_t lists[2][BATCH]
    uint64_t stepping[BATCH + 1]
    Py_ssize_t n_stepping
    int32_t at[BATCH]  # by position: a node, and in the end a leaf code


cdef struct List:
    int32_t node, start, size, side


cdef inline bint set_down(Batch* batch, List rows) noexcept nogil:
    """Finish with a list, unless it is worth partitioning."""
    if rows.node >= 0 and rows.size >= SHORT_LIST:
        return False
    cdef Py_ssize_t i
    cdef const uint64_t* source = batch.lists[rows.side] + rows.start
    cdef uint64_t* stepping = batch.stepping + batch.n_stepping
    for i in range(rows.size):
        batch.at[<uint16_t>source[i]] = rows.node
        stepping[i] = source[i]
    batch.n_stepping += rows.size * (rows.node >= 0)
    return True


cdef inline Py_ssize_t partition(Splits* tag, Batch* batch, List rows) noexcept nogil:
    """Copy a list to the other side: left rows from its front, right rows from its back."""
    cdef const uint64_t* source = batch.lists[rows.side] + rows.start
    cdef uint64_t* out = batch.lists[1 - rows.side] + rows.start
    cdef Node node = batch.nodes[rows.node]
    cdef const double* column = batch.X + node.feature
    cdef const uint64_t* level_sets = batch.level_sets
    cdef uint64_t* back = out + rows.size - 1
    cdef Py_ssize_t lane, i = 0, minus_right = 0
    cdef uint64_t some[LANES]
    cdef Py_ssize_t right[LANES]
    while i + LANES <= rows.size:
        for lane in range(LANES):
            some[lane] = source[i + lane]
            right[lane] = goes_right(tag, &node, column[some[lane] >> 16], level_sets)
        for lane in range(LANES):
            (out + i + lane)[minus_right] = back[minus_right] = some[lane]
            minus_right -= right[lane]
        i += LANES
    while i < rows.size:
        (out + i)[minus_right] = back[minus_right] = source[i]
        minus_right -= goes_right(tag, &node, column[source[i] >> 16], level_sets)
        i += 1
    return rows.size + minus_right


cdef inline Py_ssize_t step(
    Splits* tag, Batch* batch, Py_ssize_t first, Py_ssize_t lanes, Py_ssize_t remaining
) noexcept nogil:
    """Move some rows down a level, stage by stage so that their loads overlap."""
    cdef Py_ssize_t lane
    cdef uint64_t rows[LANES]
    cdef const Node* nodes[LANES]
    cdef double values[LANES]
    cdef int32_t children[LANES]
    for lane in range(lanes):
        rows[lane] = batch.stepping[first + lane]
    for lane in range(lanes):
        nodes[lane] = batch.nodes + batch.at[<uint16_t>rows[lane]]
    for lane in range(lanes):
        values[lane] = batch.X[(rows[lane] >> 16) + nodes[lane].feature]
    for lane in range(lanes):
        children[lane] = (&nodes[lane].left)[
            goes_right(tag, nodes[lane], values[lane], batch.level_sets)
        ]
    for lane in range(lanes):
        batch.at[<uint16_t>rows[lane]] = children[lane]
        batch.stepping[remaining] = rows[lane]
        remaining += <uint32_t>~children[lane] >> 31
    return remaining


cdef void descend(Splits* tag, Batch* batch, int32_t root, Py_ssize_t size) noexcept nogil:
    cdef List pending[MOST_LISTS]
    cdef List rows = List(root, 0, size, 0)
    cdef Py_ssize_t i, n_left, remaining, height
    batch.n_stepping, pending[0] = 0, rows
    height = not set_down(batch, rows)
    while height:
        height -= 1
        rows = pending[height]
        n_left = partition(tag, batch, rows)
        pending[height] = List(batch.nodes[rows.node].left, rows.start, n_left, 1 - rows.side)
        height += not set_down(batch, pending[height])
        pending[height] = List(
            batch.nodes[rows.node].right, rows.start + n_left, rows.size - n_left, 1 - rows.side
        )
        height += not set_down(batch, pending[height])
    size = batch.n_stepping
    while size:
        i = remaining = 0
        while i + LANES <= size:
            remaining = step(tag, batch, i, LANES, remaining)
            i += LANES
        while i < size:
            remaining = step(tag, batch, i, 1, remaining)
            i += 1
        size = remaining


cdef void route_tree(
    const Tree* tree, Batch* batch, Py_ssize_t n_features,
    const int32_t* rows, Py_ssize_t n_rows, int32_t* leaves,
) noexcept nogil:
    cdef Py_ssize_t i, j, size, prefetched = n_features if 8 < n_features <= MOST_PREFETCHED else 0
    cdef Py_ssize_t most = min(<Py_ssize_t>BATCH, max(256, BATCH_VALUES // n_features))
    while n_rows:
        size = min(most, n_rows)
        for i in range(size):
            batch.lists[0][i] = (rows[i] * n_features << 16) + i
            for j in range(0, prefetched, 8):
                prefetch(batch.X + rows[i] * n_features + j)
        if tree.plain:
            descend(<Plain*>NULL, batch, tree.root, size)
        else:
            descend(<General*>NULL, batch, tree.root, size)
        for i in range(size):
            leaves[i] = leaf_code(batch.at[i])
        rows, leaves, n_rows = rows + size, leaves + size, n_rows - size


def route(trees, const double[:, ::1] X, lists):
    """Return the leaf, numbered within its tree, of every (tree, row) pair in `lists`."""
    cdef const Tree[::1] table = trees.table
    cdef const Node[::1] nodes = trees.nodes
    cdef const uint64_t[::1] level_sets = trees.level_sets
    cdef const int32_t[::1] rows = lists.rows
    cdef const int64_t[::1] starts = lists.starts, offsets = lists.offsets
    result = np.empty(offsets[table.shape[0]], np.int32)
    cdef int32_t[::1] leaves = result
    cdef Py_ssize_t t
    cdef Batch batch
    batch.X = &X[0, 0]
    with nogil:
        for t in range(table.shape[0]):
            batch.nodes = &nodes[table[t].node_start]
            batch.level_sets = &level_sets[table[t].level_start]
            route_tree(
                &table[t], &batch, X.shape[1],
                &rows[starts[t]], offsets[t + 1] - offsets[t], &leaves[offsets[t]],
            )
    return result
