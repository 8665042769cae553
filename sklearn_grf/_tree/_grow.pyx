"""Grow trees on their splitting rows.

Each node owns a contiguous range of rows and, unless the features are binned, an order of that
range for every numeric one. A split renumbers the rows so that both children are contiguous
again, the larger one first.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ._categories cimport write_level_set
from ._node cimport AHEAD, GROUP, N_BINS, Candidate, Level, Split, Splitter, feature_value
from ._relabel cimport Relabeler, relabeler
from ._split cimport find_split, order_of
from ._types cimport Node, Tree, leaf_code, level_words

from ._layout import NODE, Trees

cdef enum:
    STACK_SIZE = 64  # the smaller child is grown first, so the stack stays below log2(rows) + 2
    INTERRUPTIBLE_ROWS = 200000
    LANES = 8


cdef struct Pending:
    Py_ssize_t start, size, depth
    int32_t* link  # where the parent keeps this node


cdef void* address(const uint8_t[::1] raw) noexcept:
    return <void*>&raw[0]


cdef class Grower:
    cdef Splitter splitter
    cdef Relabeler relabel
    cdef list buffers
    cdef Py_ssize_t n_rows, n_sorted, n_orders, n_columns, capacity, smallest_parent, max_depth
    cdef const int32_t* all_orders
    cdef const int32_t* all_missing
    cdef const double* all_columns
    cdef int32_t* renumbered  # the new number of each row; complemented if it is set aside
    cdef int32_t* orders
    cdef int32_t* set_aside
    cdef int32_t* n_missing  # one row of counts per stack entry
    cdef int32_t* node_orders
    cdef int32_t* node_missing
    cdef int32_t* ids  # two copies: children are written to the one that the parent is not in
    cdef double* columns

    def __init__(self, features, task, Py_ssize_t capacity):
        self.buffers, self.capacity = [], capacity
        self.relabel = relabeler(task.relabel)
        self.n_rows, self.n_columns = task.columns.shape
        self.n_orders, self.n_sorted = features.orders.shape
        self.max_depth = task.max_depth
        self.smallest_parent = task.smallest_parent
        self.all_orders = <int32_t*>self.hold(features.orders, np.int32)
        self.all_missing = <int32_t*>self.hold(features.n_missing, np.int32)
        self.all_columns = <double*>self.hold(task.columns, np.float64)
        self.renumbered = self.integers(self.n_rows)
        self.orders = self.integers(self.n_orders * capacity + 1)
        self.set_aside = self.integers(self.n_orders * capacity // 2 + 1)
        self.n_missing = self.integers(self.n_orders * STACK_SIZE + 1)
        self.ids = <int32_t*>self.hold(np.zeros(2 * capacity + AHEAD, np.int32), np.int32)
        self.columns = self.doubles(2 * self.n_columns * capacity)
        self.describe(features, task)
        self.allocate(features, task)

    cdef void* hold(self, values, dtype) except? NULL:
        values = np.ascontiguousarray(values, dtype).reshape(-1)
        self.buffers.append(values)
        return address(values.view(np.uint8)) if values.size else NULL

    cdef int32_t* integers(self, Py_ssize_t size) except? NULL:
        return <int32_t*>self.hold(np.empty(size, np.int32), np.int32)

    cdef double* doubles(self, Py_ssize_t size) except? NULL:
        return <double*>self.hold(np.empty(size), np.float64)

    cdef describe(self, features, task):
        cdef Splitter* s = &self.splitter
        s.features.values = <double*>self.hold(features.values, np.float64)
        s.features.count = features.values.shape[1]
        s.features.n_levels = <int32_t*>self.hold(features.n_levels, np.int32)
        s.rows.slot = <int32_t*>self.hold(features.slot.copy(), np.int32)
        s.features.ranks = <int32_t*>self.hold(features.ranks, np.int32)
        s.features.bins = <uint32_t*>self.hold(features.bins, np.uint32)
        s.features.bins_per_row = (s.features.count + GROUP - 1) // GROUP
        s.features.mixed = <int32_t*>self.hold(features.mixed, np.int32)
        s.features.n_rows = self.n_rows
        s.features.ties = <uint8_t*>self.hold(features.ties, np.uint8)
        s.rule.treatment_at, s.rule.instrument_at = task.treatment_at, task.instrument_at
        s.rule.balance_at, s.rule.n_balanced = task.balance_at, task.n_balanced
        s.rule.weight_at, s.rule.event_at = task.weight_at, task.event_at
        s.rule.n_outcomes, s.rule.n_treatments = task.n_outcomes, task.n_treatments
        s.rule.n_centred, s.rule.n_targets = task.n_centred, task.n_targets
        s.rule.intercept = task.intercept
        s.rule.min_rows, s.rule.alpha, s.rule.penalty = task.min_rows, task.alpha, task.penalty
        s.rule.emphasis = <double*>self.hold(task.emphasis, np.float64)
        s.rule.quantiles = <double*>self.hold(task.quantiles, np.float64)
        s.rule.class_codes = <double*>self.hold(task.class_codes, np.float64)
        s.rule.draw_cdf = <double*>self.hold(task.draw_cdf, np.float64)
        s.rows.stride = self.capacity

    cdef allocate(self, features, task):
        cdef Splitter* s = &self.splitter
        cdef Py_ssize_t rows = self.capacity + 1, n_targets = task.n_targets
        cdef Py_ssize_t n_levels = features.n_levels.max() + 1
        s.labels.targets = self.doubles(rows * n_targets)
        s.labels.centred = self.doubles(rows * task.n_centred)
        s.labels.scratch = self.doubles(2 * rows)
        s.labels.system = self.doubles(
            2 * task.n_treatments**2 + (n_targets + 2) * max(1, len(task.quantiles))
        )
        s.reciprocals = <double*>self.hold(1 / np.arange(rows).clip(1), np.float64)
        s.factors, s.penalties = self.doubles(rows), self.doubles(rows)
        s.least_spread, s.sums = self.doubles(task.n_balanced), self.doubles(n_targets)
        s.shuffled = self.integers(s.features.count)
        s.candidates = <Candidate*>self.doubles(2 * s.features.count * sizeof(Candidate) // 8)
        s.spare_orders, s.row_levels = self.integers(4 * rows), self.integers(rows)
        s.level_rank = <int32_t*>self.hold(np.full(n_levels, -1), np.int32)
        s.levels = <Level*>self.doubles(n_levels * sizeof(Level) // 8)
        s.level_sums = self.doubles(n_levels * (n_targets + 2))
        if s.features.bins != NULL:
            self.allocate_bins(n_targets // 2 + 2)

    cdef allocate_bins(self, Py_ssize_t n_words):
        cdef Splitter* s = &self.splitter
        cdef Py_ssize_t n_groups = s.features.bins_per_row
        s.rows.orders = self.integers(s.features.count * self.capacity)
        s.rows.n_missing = self.integers(s.features.count)
        s.bins.words = <int64_t*>self.doubles(n_words * self.capacity)
        s.bins.cells = <int64_t*>self.doubles(n_words * n_groups * GROUP * N_BINS)
        s.bins.groups, s.bins.place = self.integers(n_groups + 1), self.integers(n_groups)
        s.bins.unsorted = <uint32_t*>self.integers(s.features.count)
        s.bins.keys = <uint64_t*>self.doubles(2 * self.capacity)
        s.bins.peaks = <float*>self.integers(3 * n_groups * GROUP)

    cdef void load(self, const int32_t* rows, Py_ssize_t size) noexcept nogil:
        """Filter the sorted features down to one tree's rows."""
        cdef Py_ssize_t i, c, slot, start, end
        cdef int32_t* renumbered = self.renumbered
        cdef int32_t* out
        memcpy(self.ids, rows, size * sizeof(int32_t))
        if self.n_orders:
            memset(renumbered, 255, self.n_rows * sizeof(int32_t))
            for i in range(size):
                renumbered[rows[i]] = i
        for c in range(self.n_columns):
            for i in range(size):
                self.columns[c * self.capacity + i] = self.all_columns[rows[i] * self.n_columns + c]
        for slot in range(self.n_orders):
            out, start = self.orders + slot * size, slot * self.n_sorted
            end = self.all_missing[slot]
            self.n_missing[slot] = keep_rows(self.all_orders + start, end, renumbered, out)
            keep_rows(
                self.all_orders + start + end, self.n_sorted - end, renumbered,
                out + self.n_missing[slot],
            )
        for i in range(self.splitter.features.count):
            self.splitter.shuffled[i] = i

    cdef inline bint may_split(self, Py_ssize_t size, Py_ssize_t depth) noexcept nogil:
        return size >= self.smallest_parent and depth < self.max_depth

    cdef void focus(self, const Pending* node, Py_ssize_t height) noexcept nogil:
        cdef Py_ssize_t copy = (node.depth & 1) * self.capacity
        self.splitter.rows.size = node.size
        self.splitter.rows.ids = self.ids + copy + node.start
        self.splitter.rows.columns = self.columns + copy * self.n_columns + node.start
        self.node_orders = self.orders + node.start * self.n_orders
        self.node_missing = self.n_missing + height * self.n_orders
        self.splitter.rows.outcome_order = self.node_orders + max(0, self.n_orders - 1) * node.size
        if self.splitter.features.bins == NULL:
            self.splitter.rows.orders = self.node_orders
            self.splitter.rows.n_missing = self.node_missing

    cdef void move_rows(self, const int32_t* rows, const Pending* child) noexcept nogil:
        cdef Py_ssize_t c, i, copy = (child.depth & 1) * self.capacity
        cdef const double* source
        cdef double* target
        cdef int32_t* ids = self.ids + copy + child.start
        cdef const int32_t* parent_ids = self.splitter.rows.ids
        for i in range(child.size):
            ids[i] = parent_ids[rows[i]]
        for c in range(self.n_columns):
            source = self.splitter.rows.columns + c * self.capacity
            target = self.columns + copy * self.n_columns + c * self.capacity + child.start
            for i in range(child.size):
                target[i] = source[rows[i]]

    cdef void partition(
        self, const int32_t* large_rows, const int32_t* small_rows, const Pending* children
    ) noexcept nogil:
        """Give the larger child its rows and orders, and the smaller too if it may split."""
        cdef Py_ssize_t i, slot, moved, size = self.splitter.rows.size
        cdef int32_t* renumbered = self.renumbered
        cdef int32_t* orders = self.node_orders
        cdef int32_t* n_missing = self.node_missing
        cdef bint both = self.may_split(children[1].size, children[1].depth)
        self.move_rows(large_rows, children)
        if both:
            self.move_rows(small_rows, children + 1)
        if not self.n_orders:
            return
        for i in range(children[0].size):
            renumbered[large_rows[i]] = i
        for i in range(children[1].size):
            renumbered[small_rows[i]] = ~i
        for slot in range(self.n_orders):
            moved = 0
            for i in range(n_missing[slot]):
                moved += renumbered[orders[slot * size + i]] < 0
            n_missing[slot] -= moved
            n_missing[slot + self.n_orders] = moved
        # A stable partition of all the orders as one array leaves each child's orders in a row.
        if both:
            divide_rows(orders, self.n_orders * size, renumbered, self.set_aside)
        else:
            keep_rows(orders, self.n_orders * size, renumbered, orders)

    cdef int grow(
        self, Tree* tree, Py_ssize_t size, Node* nodes, uint64_t* level_sets
    ) except -1 nogil:
        """Grow the loaded tree and return the number of level-set words that it used."""
        cdef Pending stack[STACK_SIZE]
        cdef Pending node
        cdef Split split
        cdef Node* parent
        cdef const int32_t* order
        cdef Py_ssize_t height = 0, n_words = 0, n_right
        cdef int32_t root = 0
        self.splitter.stream.seed, self.splitter.stream.position = tree.tree_seed, 1ULL << 40
        stack[0] = Pending(0, size, 0, &root)
        tree.n_nodes, tree.n_leaves, tree.plain = 0, 0, True
        while height >= 0:
            node = stack[height]
            if node.size > INTERRUPTIBLE_ROWS:
                with gil:
                    PyErr_CheckSignals()
            self.focus(&node, height)
            if not (
                self.may_split(node.size, node.depth)
                and self.relabel(&self.splitter)
                and find_split(&self.splitter, &split)
            ):
                node.link[0] = leaf_code(tree.n_leaves)
                tree.n_leaves += 1
                height -= 1
                continue
            parent, node.link[0] = nodes + tree.n_nodes, tree.n_nodes
            tree.n_nodes += 1
            order = order_of(&self.splitter, &split.candidate, 0)
            n_words += record(&self.splitter, &split, order, parent, level_sets, n_words)
            tree.plain &= not (parent.categorical or parent.missing_right)
            n_right = node.size - split.n_left
            stack[height] = Pending(node.start, split.n_left, node.depth + 1, &parent.left)
            stack[height + 1] = Pending(node.start, n_right, node.depth + 1, &parent.right)
            if n_right > split.n_left:
                stack[height], stack[height + 1] = stack[height + 1], stack[height]
            stack[height + 1].start += stack[height].size
            if self.may_split(stack[height].size, node.depth + 1):
                if n_right > split.n_left:
                    self.partition(order + split.n_left, order, stack + height)
                else:
                    self.partition(order, order + split.n_left, stack + height)
            height += 1
        tree.root = root
        return n_words


cdef inline Py_ssize_t move_some(
    const int32_t* rows, Py_ssize_t count, const int32_t* renumbered,
    int32_t* out, int32_t* set_aside, Py_ssize_t shift,
) noexcept nogil:
    """Renumber rows, closing up at `out`; negative ones go to `set_aside`, which grows downward.

    `shift` is minus the number set aside. Every row is written to both places, and only the shift
    depends on its side, so nothing branches.
    """
    cdef Py_ssize_t numbers[LANES]
    cdef Py_ssize_t i
    for i in range(count):
        numbers[i] = renumbered[rows[i]]
    for i in range(count):
        (out + i)[shift] = numbers[i]
        if set_aside != NULL:
            set_aside[shift] = numbers[i]
        shift += numbers[i] >> 31
    return shift


cdef inline Py_ssize_t move_all(
    const int32_t* rows, Py_ssize_t size, const int32_t* renumbered,
    int32_t* out, int32_t* set_aside,
) noexcept nogil:
    cdef Py_ssize_t i = 0, shift = 0
    while i + LANES <= size:
        shift = move_some(rows + i, LANES, renumbered, out + i, set_aside, shift)
        i += LANES
    return -move_some(rows + i, size - i, renumbered, out + i, set_aside, shift)


cdef Py_ssize_t keep_rows(
    const int32_t* rows, Py_ssize_t size, const int32_t* renumbered, int32_t* out
) noexcept nogil:
    return size - move_all(rows, size, renumbered, out, NULL)


cdef void divide_rows(
    int32_t* rows, Py_ssize_t size, const int32_t* renumbered, int32_t* scratch
) noexcept nogil:
    cdef int32_t* set_aside = scratch + size // 2
    if set_aside == NULL:  # never; it lets the compiler drop the test from the loop
        return
    cdef Py_ssize_t i, moved = move_all(rows, size, renumbered, rows, set_aside)
    rows += size - moved
    for i in range(moved):
        rows[i] = ~(set_aside - i)[0]


cdef Py_ssize_t record(
    const Splitter* splitter, const Split* split, const int32_t* order, Node* node,
    uint64_t* level_sets, Py_ssize_t n_words,
) noexcept nogil:
    """Write the split into its node and return the number of level-set words added."""
    cdef int32_t feature = split.candidate.feature, n_levels = splitter.features.n_levels[feature]
    node.feature, node.missing_right = feature, split.candidate.missing_right
    node.categorical = n_levels > 0
    if node.categorical:
        node.threshold = n_words
        write_level_set(splitter, feature, split.n_left, level_sets + n_words)
        return level_words(n_levels)
    cdef double value = feature_value(splitter, order[split.n_left - 1], feature)
    node.threshold = value if value == value else -INFINITY
    return 0


def grow(table, lists, features, task):
    """Grow the trees of `table` on their lists of splitting rows."""
    cdef const int32_t[::1] rows = lists.rows
    cdef const int64_t[::1] offsets = lists.offsets
    cdef Grower grower = Grower(features, task, np.diff(lists.offsets).max())
    cdef Py_ssize_t t, size, n_nodes = 0, n_leaves = 0, n_words = 0
    cdef Py_ssize_t most_nodes = offsets[len(table)], most_levels = features.n_levels.max()
    cdef Tree[::1] trees = table
    node_array = np.empty(most_nodes, NODE)
    word_array = np.empty(most_nodes * level_words(most_levels) if most_levels else 1, np.uint64)
    cdef Node[::1] nodes = node_array
    cdef uint64_t[::1] words = word_array
    with nogil:
        for t in range(trees.shape[0]):
            size = offsets[t + 1] - offsets[t]
            trees[t].node_start, trees[t].leaf_start = n_nodes, n_leaves
            trees[t].level_start = n_words
            grower.load(&rows[offsets[t]], size)
            n_words += grower.grow(&trees[t], size, &nodes[n_nodes], &words[n_words])
            n_nodes += trees[t].n_nodes
            n_leaves += trees[t].n_leaves
    return Trees(table, node_array[:n_nodes], word_array[:n_words].copy())
