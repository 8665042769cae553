"""Subsamples, little bags and the honest split.

A draw of s units takes the s smallest random keys. The largest key taken then answers
"is this unit in-bag?" in constant time, so no subsample is ever stored.
"""

import numpy as np

from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from ._random cimport random_key
from ._types cimport Tree

from ._layout import RowLists


cdef uint64_t kth_smallest(
    const uint64_t* keys, Py_ssize_t size, Py_ssize_t k, uint64_t* scratch
) noexcept nogil:
    """Radix selection among distinct keys; k counts from 1."""
    cdef int32_t counts[256]
    cdef Py_ssize_t i, kept
    cdef uint64_t digit, key
    cdef int shift = 56
    if k >= size:
        return UINT64_MAX
    while size > 1:
        memset(counts, 0, sizeof(counts))
        for i in range(size):
            counts[(keys[i] >> shift) & 255] += 1
        digit = 0
        while k > counts[digit]:
            k -= counts[digit]
            digit += 1
        kept = 0
        for i in range(size):
            key = keys[i]
            if (key >> shift) & 255 == digit:
                scratch[kept] = key
                kept += 1
        keys, size, shift = scratch, kept, shift - 8
    return keys[0]


cdef Py_ssize_t keys_between(
    const int32_t* items, const uint64_t* keys, Py_ssize_t size,
    uint64_t low, uint64_t high, int32_t* out,
) noexcept nogil:
    # Branch-free, so `out` needs one spare entry.
    cdef Py_ssize_t i, kept = 0
    for i in range(size):
        out[kept] = items[i]
        kept += keys[i] - low <= high - low
    return kept


cdef class Drawer:
    """Scratch space for drawing from one sampling plan."""

    cdef const int64_t[::1] unit_start
    cdef const int32_t[::1] unit_rows
    cdef int32_t[::1] everyone, bag, chosen
    cdef uint64_t[::1] keys, row_keys, scratch
    cdef Py_ssize_t n_units, bag_size, rows_per_unit

    def __init__(self, plan):
        self.unit_start, self.unit_rows = plan.unit_start, plan.unit_rows
        self.n_units, self.bag_size = plan.n_units, plan.bag_size
        self.rows_per_unit = plan.rows_per_unit
        self.everyone = np.arange(self.n_units, dtype=np.int32)
        self.bag, self.chosen = np.empty((2, self.bag_size + 1), np.int32)
        self.keys, self.row_keys, self.scratch = np.empty((3, len(plan.unit_rows)), np.uint64)

    cdef void set_keys(self, const int32_t* units, Py_ssize_t size, uint64_t seed) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint64_t* keys = &self.keys[0]
        for i in range(size):
            keys[i] = random_key(seed, units[i])

    cdef uint64_t cut(self, Py_ssize_t size, Py_ssize_t k) noexcept nogil:
        return kth_smallest(&self.keys[0], size, k, &self.scratch[0])

    cdef uint64_t draw_bag(self, uint64_t seed) noexcept nogil:
        self.set_keys(&self.everyone[0], self.n_units, seed)
        cdef uint64_t cut = self.cut(self.n_units, self.bag_size)
        keys_between(&self.everyone[0], &self.keys[0], self.n_units, 0, cut, &self.bag[0])
        return cut

    cdef Py_ssize_t rows_between(
        self, uint64_t low, uint64_t high, uint64_t seed, int32_t* out
    ) noexcept nogil:
        """Write the rows of the bag's units whose keys lie in [low, high]."""
        cdef int32_t* chosen = &self.chosen[0]
        cdef Py_ssize_t n_chosen = keys_between(
            &self.bag[0], &self.keys[0], self.bag_size, low, high, chosen
        )
        cdef Py_ssize_t i, j, size, written = 0
        cdef const int32_t* rows = &self.unit_rows[0]
        cdef uint64_t cut
        if self.n_units == self.unit_rows.shape[0]:
            for i in range(n_chosen):
                out[i] = rows[chosen[i]]
            return n_chosen
        for i in range(n_chosen):
            rows = &self.unit_rows[self.unit_start[chosen[i]]]
            size = self.unit_start[chosen[i] + 1] - self.unit_start[chosen[i]]
            if size <= self.rows_per_unit:
                memcpy(out + written, rows, size * sizeof(int32_t))
                written += size
                continue
            for j in range(size):
                self.row_keys[j] = random_key(~seed, self.unit_start[chosen[i]] + j)
            cut = kth_smallest(&self.row_keys[0], size, self.rows_per_unit, &self.scratch[0])
            written += keys_between(rows, &self.row_keys[0], size, 0, cut, out + written)
        return written


def draw(Tree[::1] table, plan):
    """Return each tree's splitting and estimation rows, and note its cuts in the table."""
    cdef Drawer drawer = Drawer(plan)
    cdef Py_ssize_t t, n_trees = table.shape[0], bag_size = plan.bag_size
    cdef Py_ssize_t tree_size = plan.tree_size, split_size = plan.split_size
    rows = np.empty((2, n_trees * plan.most_rows + 1), np.int32)
    offsets = np.zeros((2, n_trees + 1), np.int64)
    cdef int32_t[:, ::1] out = rows
    cdef int64_t[:, ::1] ends = offsets
    cdef uint64_t bag_cut = 0, split_cut, seed
    cdef bint honest = split_size < tree_size
    with nogil:
        for t in range(n_trees):
            if t == 0 or table[t].bag_seed != table[t - 1].bag_seed:
                bag_cut = drawer.draw_bag(table[t].bag_seed)
            seed = table[t].tree_seed
            drawer.set_keys(&drawer.bag[0], bag_size, seed)
            table[t].bag_cut = bag_cut
            table[t].tree_cut = drawer.cut(bag_size, tree_size)
            split_cut = drawer.cut(bag_size, split_size)
            ends[0, t + 1] = ends[0, t] + drawer.rows_between(
                0, split_cut, seed, &out[0, ends[0, t]]
            )
            ends[1, t + 1] = ends[1, t] + drawer.rows_between(
                split_cut + 1 if honest else 0, table[t].tree_cut, seed, &out[1, ends[1, t]]
            )
    return tuple(RowLists(rows[part], offsets[part, :n_trees], offsets[part]) for part in (0, 1))


def out_of_bag(const Tree[::1] table, const int32_t[::1] units):
    """Return, for each tree, the positions in `units` that it did not draw. -1 is never drawn."""
    cdef Py_ssize_t t, i, kept = 0, start = 0, n_trees = table.shape[0], size = units.shape[0]
    lists = RowLists(
        np.empty(n_trees * size + 1, np.int32),
        np.empty(n_trees, np.int64),
        np.zeros(n_trees + 1, np.int64),
    )
    cdef int32_t[::1] rows = lists.rows
    cdef int64_t[::1] starts = lists.starts, offsets = lists.offsets
    cdef Tree tree
    cdef bint drawn, whole_bag
    with nogil:
        for t in range(n_trees):
            tree = table[t]
            whole_bag = tree.tree_cut == UINT64_MAX
            if t == 0 or tree.bag_seed != table[t - 1].bag_seed or not whole_bag:
                start = kept
                for i in range(size):
                    drawn = (units[i] >= 0) & (random_key(tree.bag_seed, units[i]) <= tree.bag_cut)
                    if not whole_bag:
                        drawn &= random_key(tree.tree_seed, units[i]) <= tree.tree_cut
                    rows[kept] = i
                    kept += 1 - drawn
            starts[t] = start
            offsets[t + 1] = offsets[t] + kept - start
    return lists
