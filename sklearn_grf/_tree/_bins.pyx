"""Find the promising cuts of numeric features by counting rows in bins, without sorting them.

The bins only say where to look. Rows are then sorted on either side of the best edge, and `scan`
chooses among their exact values. Features are stored in steps of a quarter bin, and each node
shifts the edges by a random number of steps, so that no pattern hides from them all.

A histogram has the channels [rows, targets..., mass], as 32-bit integers that travel two to a word,
so that one addition serves both. The features of a group lie side by side, so that their gains
vectorise.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ._node cimport AHEAD, GROUP, N_BINS, STEPS, Candidate, Splitter, whole_order
from ._random cimport next_below
from ._sort cimport pop_lowest_bit, sort_by_rank
from ._types cimport prefetch

cdef enum:
    CELLS = N_BINS * GROUP
    EDGES = CELLS - GROUP
    MOST_GROUPS = 6  # counted in one pass over the rows
    FULL_SCALE = 1 << 30
    EACH_BYTE = 0x01010101
    BIN_BITS = 0x7C * EACH_BYTE  # what is left of a step is its bin times GROUP
    BOOST = 2 * GROUP  # where a feature's boost lies, after its peak for each side of NaN

# Shares of the pairs of a node's rows that lie in one bin. Even bins give 1 / 31.
cdef double THIN = 0.05, CROWDED = 0.35
cdef double FOCUSED_BOOST = 1.6  # past it, the best edge is a poor guide to the best cut


cdef inline int64_t* cells_of(const Splitter* self, Py_ssize_t feature) noexcept nogil:
    """Return the first word of a feature's bin 0. The next bin is GROUP words on."""
    return self.bins.cells + self.bins.place[feature // GROUP] * CELLS + feature % GROUP


cdef inline const int32_t* mixed_of(const Splitter* self, Py_ssize_t feature) noexcept nogil:
    cdef Py_ssize_t group = self.bins.phase * self.features.bins_per_row + feature // GROUP
    return self.features.mixed + group * CELLS + feature % GROUP


cdef inline float* peaks_of(const Splitter* self, Py_ssize_t feature) noexcept nogil:
    return self.bins.peaks + 3 * self.bins.place[feature // GROUP] * GROUP + feature % GROUP


cdef inline int32_t rows_in(const int64_t* cells, Py_ssize_t bin) noexcept nogil:
    return <int32_t>cells[bin * GROUP]


cdef inline void pack_channel(
    Splitter* self, Py_ssize_t channel, const double* values, Py_ssize_t step, double scale
) noexcept nogil:
    """Round the running sum rather than each value, so that errors do not add up."""
    cdef int64_t* words = self.bins.words + channel // 2 * self.rows.size
    # An irregular start keeps the sums of simple fractions away from where rounding would matter.
    cdef int64_t fine = 0x61C88647, before = 0, whole, unit = (<int64_t>1) << 32
    cdef Py_ssize_t i, size = self.rows.size
    scale *= unit
    for i in range(size):
        fine += <int64_t>(values[i * step] * scale)
        whole = fine & -unit
        if channel == 1:
            words[i] = whole - before + 1
        elif channel & 1:
            words[i] += whole - before
        else:
            words[i] = (whole - before) >> 32
        before = whole


cdef double pack_rows(Splitter* self) noexcept nogil:
    """Write what each row adds to a cell, and return the value of 1 in a target's channel."""
    cdef Py_ssize_t i, lane, width = self.rule.n_targets, size = self.rows.size * width
    cdef const double* targets = self.labels.targets
    cdef double sums[4]
    cdef double total = 1e-100
    for lane in range(4):
        sums[lane] = 0
    for i in range(size >> 2):
        for lane in range(4):
            sums[lane] += fabs(targets[4 * i + lane])
    for i in range(size & ~3, size):
        total += fabs(targets[i])
    total += (sums[0] + sums[2]) + (sums[1] + sums[3])
    pack_channel(self, 1, targets, width, FULL_SCALE / total)
    for i in range(1, width):
        pack_channel(self, 1 + i, targets + i, width, FULL_SCALE / total)
    if self.labels.mass != NULL:
        pack_channel(self, 1 + width, self.labels.mass, 1, FULL_SCALE / self.labels.total_mass)
    return total / FULL_SCALE


cdef inline void count_groups(
    const Splitter* self, const int32_t* groups, Py_ssize_t n_groups,
    const int64_t* words, int64_t* cells,
) noexcept nogil:
    cdef Py_ssize_t i, g, lane, size = self.rows.size, stride = self.features.bins_per_row
    cdef const int32_t* ids = self.rows.ids
    cdef const uint32_t* table = self.features.bins
    cdef const uint32_t* row
    cdef Py_ssize_t columns[MOST_GROUPS]
    cdef uint32_t bins[MOST_GROUPS]
    cdef uint32_t shift = self.bins.phase * EACH_BYTE
    cdef int64_t word
    for g in range(n_groups):
        columns[g] = groups[g]
    for i in range(size):
        row = table + ids[i + AHEAD] * stride
        prefetch(row + columns[0])
        prefetch(row + columns[n_groups - 1])
        row, word = table + ids[i] * stride, words[i]
        for g in range(n_groups):  # all loads first, as they would wait for the stores' addresses
            bins[g] = (row[columns[g]] + shift) & BIN_BITS
        for g in range(n_groups):
            for lane in range(GROUP):
                (cells + g * CELLS + lane)[<uint8_t>(bins[g] >> 8 * lane)] += word


cdef void count_rows(Splitter* self, Py_ssize_t n_groups) noexcept nogil:
    cdef Py_ssize_t word, done, some, passes
    cdef Py_ssize_t n_words = (self.rule.n_targets + (self.labels.mass != NULL)) // 2 + 1
    cdef const int32_t* groups
    cdef const int64_t* words
    cdef int64_t* cells
    self.bins.word_stride = n_groups * CELLS
    memset(self.bins.cells, 0, n_words * self.bins.word_stride * sizeof(int64_t))
    for word in range(n_words):
        done, words = 0, self.bins.words + word * self.rows.size
        for passes in range((n_groups + MOST_GROUPS - 1) // MOST_GROUPS, 0, -1):
            some, groups = (n_groups - done) // passes, self.bins.groups + done
            cells = self.bins.cells + word * self.bins.word_stride + done * CELLS
            done += some
            # A constant count unrolls.
            if some == 1:
                count_groups(self, groups, 1, words, cells)
            elif some == 2:
                count_groups(self, groups, 2, words, cells)
            elif some == 3:
                count_groups(self, groups, 3, words, cells)
            elif some == 4:
                count_groups(self, groups, 4, words, cells)
            elif some == 5:
                count_groups(self, groups, 5, words, cells)
            else:
                count_groups(self, groups, MOST_GROUPS, words, cells)


cdef inline void accumulate(const int64_t* cells, int32_t* lower, int32_t* upper) noexcept nogil:
    """Write the sums of a word's channels up to each bin. A borrow costs the upper one only 1."""
    cdef Py_ssize_t i
    for i in range(GROUP):
        lower[i] = upper[i] = 0
    for i in range(EDGES):
        lower[i + GROUP] = lower[i] + <int32_t>cells[i]
        upper[i + GROUP] = upper[i] + <int32_t>(<uint64_t>cells[i] >> 32)


cdef void edge_gains(const Splitter* self, const int64_t* cells, float* gains) noexcept nogil:
    """Write a group's gains, up to a factor, at the lower edge of each bin from `cells` on."""
    cdef int32_t rows[CELLS]
    cdef int32_t first[CELLS]
    cdef int32_t lower[CELLS]
    cdef int32_t upper[CELLS]
    cdef const int32_t* left = rows
    cdef const int32_t* sums
    cdef Py_ssize_t i, channel, width = self.rule.n_targets
    cdef int32_t fewest = self.fewest, most = self.rows.size - self.fewest, total = self.rows.size
    cdef float gain
    cdef bint several = width > 1
    accumulate(cells, rows, first)
    if several:
        memset(gains, 0, CELLS * sizeof(float))
    for channel in range(2, width + 1 + (self.labels.mass != NULL)):
        sums = &upper[0] if channel & 1 else &lower[0]
        if channel & 1 == 0:
            accumulate(cells + channel // 2 * self.bins.word_stride, lower, upper)
        if channel > width:
            left, total = sums, FULL_SCALE
        else:
            for i in range(CELLS):
                gains[i] += <float>sums[i] * <float>sums[i]
    for i in range(CELLS):
        gain = first[i] & -<int32_t>(<uint32_t>(rows[i] - fewest) <= <uint32_t>(most - fewest))
        gain *= gain
        if several:
            gain += gains[i] * ((rows[i] >= fewest) & (rows[i] <= most))
        gains[i] = gain / (<float>left[i] * <float>(total - left[i]) + <float>1e-3)


cdef inline float combine(float a, float b, bint add) noexcept nogil:
    return a + b if add else a if a > b else b


cdef inline void fold(float* values, Py_ssize_t size, bint add) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        values[i] = combine(
            combine(values[i], values[size + i], add),
            combine(values[2 * size + i], values[3 * size + i], add),
            add,
        )


cdef inline void fold_bins(float* values, bint add) noexcept nogil:
    """Leave each feature's sum or largest value in bin 0. Folding vectorises; one loop does not."""
    cdef Py_ssize_t i
    fold(values, CELLS // 4, add)
    fold(values, CELLS // 16, add)
    for i in range(GROUP):
        values[i] = combine(values[i], values[GROUP + i], add)


cdef inline void find_peaks(
    const Splitter* self, const int64_t* cells, float* peaks
) noexcept nogil:
    cdef float gains[CELLS]
    edge_gains(self, cells, gains)
    fold_bins(gains, False)
    memcpy(peaks, gains, GROUP * sizeof(float))


cdef inline void set_boosts(const Splitter* self, Py_ssize_t place, float* boosts) noexcept nogil:
    """Write the factor by which each feature's best cut may beat its best edge, beyond the usual.

    Earlier splits crowd the rows into few bins of the very features that matter, which would then
    lose to those with more edges to try. The gap grows as the root of the share of pairs of rows
    that lie in one bin of several values; its size was set by simulation. A boost only decides
    what is tried, and never enters a score.
    """
    cdef const int64_t* cells = self.bins.cells + place * CELLS
    cdef const int32_t* mixed = mixed_of(self, self.bins.groups[place] * GROUP)
    cdef float pairs[CELLS]
    cdef float rows, share, per_pair = self.reciprocals[self.rows.size] ** 2
    cdef Py_ssize_t i
    for i in range(CELLS):
        rows = <int32_t>cells[i] & mixed[i]
        pairs[i] = rows * rows - rows
    fold_bins(pairs, True)
    for i in range(GROUP):
        share = pairs[i] * per_pair
        boosts[i] = INFINITY if share > CROWDED else 4 * sqrt(share) + 0.28 if share > THIN else 1


cdef Py_ssize_t place_groups(Splitter* self, Py_ssize_t n_drawn) noexcept nogil:
    """Give a place among the histograms to each group that has a drawn numeric feature."""
    cdef Py_ssize_t i, group, n_groups = 0
    cdef bint is_new
    for i in range(n_drawn):
        self.bins.place[self.shuffled[i] // GROUP] = -1
    for i in range(n_drawn):
        group = self.shuffled[i] // GROUP
        is_new = (self.bins.place[group] < 0) & (self.features.n_levels[self.shuffled[i]] == 0)
        self.bins.place[group] += (n_groups + 1) * is_new
        self.bins.groups[n_groups] = group
        n_groups += is_new
    return n_groups


cdef Py_ssize_t list_by_bins(Splitter* self, Py_ssize_t n_drawn) noexcept nogil:
    """List the numeric candidates, each with its boosted best gain at an edge as its bound."""
    cdef Py_ssize_t i, side, place, count = 0, n_groups = place_groups(self, n_drawn)
    # A little low, so that a candidate that splits the rows as the best one does is not tried.
    cdef double scale = (1 - 1e-5) * pack_rows(self) ** 2 * self.labels.total_mass
    cdef int32_t feature
    cdef const int64_t* cells
    cdef float* peaks
    cdef Candidate* candidate
    if self.labels.mass != NULL:
        scale *= (FULL_SCALE / self.labels.total_mass) ** 2
    self.bins.phase = next_below(&self.stream, STEPS)
    count_rows(self, n_groups)
    for place in range(n_groups):
        cells, peaks = self.bins.cells + place * CELLS, self.bins.peaks + 3 * place * GROUP
        for side in range(1 + (<int32_t>(cells[0] | cells[1] | cells[2] | cells[3]) > 0)):
            find_peaks(self, cells + side * GROUP, peaks + side * GROUP)
        set_boosts(self, place, peaks + BOOST)
    self.bins.n_ordered = 0
    for i in range(n_drawn):
        feature = self.shuffled[i]
        if self.features.n_levels[feature]:
            continue
        self.rows.slot[feature] = -1
        peaks = peaks_of(self, feature)
        for side in range(1 + (rows_in(cells_of(self, feature), 0) > 0)):
            candidate = self.candidates + count
            candidate[0] = whole_order(self, feature, side, i)
            if peaks[BOOST] < INFINITY:
                candidate.bound = peaks[side * GROUP] * peaks[BOOST] * scale * candidate.discount
            if peaks[BOOST] < FOCUSED_BOOST:
                candidate.bins = 0
            count += 1
    return count


cdef void focus_on_best_edge(Splitter* self, Candidate* candidate) noexcept nogil:
    """Narrow a candidate to the cuts inside the two occupied bins that meet at its best edge."""
    cdef float gains[CELLS]
    cdef Py_ssize_t b, lane = candidate.feature % GROUP, side = candidate.missing_right
    cdef const int64_t* cells = cells_of(self, candidate.feature)
    cdef const float* peaks = peaks_of(self, candidate.feature)
    cdef float peak = peaks[side * GROUP]
    cdef Py_ssize_t left = side, right, before = 0
    edge_gains(self, cells - lane + side * GROUP, gains)
    while gains[(left - side + 1) * GROUP + lane] < peak:
        before += rows_in(cells, left)
        left += 1
    right = (left + 1) % N_BINS
    while rows_in(cells, right) == 0:
        right = (right + 1) % N_BINS
    candidate.bound /= peaks[BOOST]
    candidate.bins = 1U << left | 1U << right
    candidate.first = before + 1
    candidate.last = before + rows_in(cells, left) + rows_in(cells, right)


cdef inline void deal_rows(
    const Splitter* self, int32_t feature, const int32_t* starts, int32_t* order
) noexcept nogil:
    """A counting sort, in three loops so that no load waits for the address of a store."""
    cdef const uint32_t* column = self.features.bins + feature // GROUP
    cdef const int32_t* ids = self.rows.ids
    cdef int32_t* places = self.row_levels
    cdef Py_ssize_t i, b, size = self.rows.size, stride = self.features.bins_per_row
    cdef int shift = 8 * (feature % GROUP), phase = self.bins.phase
    cdef int32_t cursors[N_BINS]
    memcpy(cursors, starts, sizeof(cursors))
    for i in range(size):
        places[i] = (<uint8_t>(column[ids[i] * stride] >> shift) + phase) >> 2
    for i in range(size):
        b = places[i]
        places[i] = cursors[b]
        cursors[b] += 1
    for i in range(size):
        order[places[i]] = i


cdef inline void sort_rows(
    Splitter* self, int32_t feature, int32_t* rows, Py_ssize_t size
) noexcept nogil:
    """Sort some of the node's rows, leaving their unsorted ranks in `row_levels`."""
    cdef const int32_t* all_ranks = self.features.ranks + feature * self.features.n_rows
    cdef const int32_t* ids = self.rows.ids
    cdef int32_t* ranks = self.row_levels
    cdef Py_ssize_t i
    for i in range(size):
        ranks[i] = all_ranks[ids[rows[i]]]
    sort_by_rank(rows, ranks, size, self.bins.keys)


cdef void sort_feature(Splitter* self, int32_t feature, Py_ssize_t slot) noexcept nogil:
    """Give a node that is too small to count in bins the whole order of a feature."""
    cdef Py_ssize_t i, size = self.rows.size
    cdef int32_t* order = self.rows.orders + slot * size
    cdef int32_t n_missing = 0
    for i in range(size):
        order[i] = i
    sort_rows(self, feature, order, size)
    for i in range(size):
        n_missing += self.row_levels[i] < 0
    self.rows.slot[feature], self.rows.n_missing[slot] = slot, n_missing


cdef void order_by_bin(Splitter* self, const Candidate* candidate) noexcept nogil:
    """Put the rows in order of bin, and sort each bin that the candidate asks for."""
    cdef int32_t feature = candidate.feature, start = 0
    cdef Py_ssize_t b, slot = self.rows.slot[feature], size = self.rows.size
    if slot >= 0 and not candidate.bins & self.bins.unsorted[slot]:
        return
    cdef const int64_t* cells = cells_of(self, feature)
    cdef int32_t starts[N_BINS]
    cdef const int32_t* mixed = mixed_of(self, feature)
    cdef uint32_t several = 0
    for b in range(N_BINS):
        starts[b], start = start, start + rows_in(cells, b)
        several |= <uint32_t>(rows_in(cells, b) & mixed[b * GROUP] > 1) << b
    if slot < 0:
        slot = self.rows.slot[feature] = self.bins.n_ordered
        self.bins.n_ordered += 1
        self.rows.n_missing[slot] = rows_in(cells, 0)
        self.bins.unsorted[slot] = several
        deal_rows(self, feature, starts, self.rows.orders + slot * size)
    cdef uint32_t wanted = candidate.bins & self.bins.unsorted[slot]
    self.bins.unsorted[slot] ^= wanted
    while wanted:
        b = pop_lowest_bit(&wanted)
        sort_rows(self, feature, self.rows.orders + slot * size + starts[b], rows_in(cells, b))
