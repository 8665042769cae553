"""The search for a node's best split.

A candidate is an order of the node's rows: by a numeric feature with NaN first, the same with
NaN last, or by level. `scan` finds the best cut of any order. Most candidates never reach it,
because a cheap bound shows that they cannot win, or their histogram that they hardly can.
"""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from ._bins cimport focus_on_best_edge, list_by_bins, order_by_bin, sort_feature
from ._categories cimport assess_levels, order_by_level
from ._node cimport (
    ALL_BINS, MOSTLY_TIES, NO_TIES, Candidate, Split, Splitter, feature_value, whole_order
)
from ._random cimport next_below, next_uniform
from ._rules cimport set_limits, set_penalties, smallest_child
from ._sort cimport count_below

cdef enum:
    GROUP_COST = 32  # a group's histograms take as long as sorting and bounding this many values

cdef double TIE = 1 + 1e-12  # a later cut must win by this factor, so rounding breaks no tie


# Tags that fix the number of targets at compile time, which keeps their sums in registers.
cdef struct One:
    char unused

cdef struct Two:
    char unused

cdef struct Three:
    char unused

cdef struct Many:
    char unused

ctypedef fused Width:
    One
    Two
    Three
    Many


cdef const int32_t* order_of(
    Splitter* self, const Candidate* candidate, Py_ssize_t spare
) noexcept nogil:
    cdef Py_ssize_t size = self.rows.size
    cdef int32_t* out = self.spare_orders + spare * size
    if self.features.n_levels[candidate.feature]:
        order_by_level(self, candidate.feature, out)
        return out
    if self.bins.in_use:
        order_by_bin(self, candidate)
    cdef Py_ssize_t slot = self.rows.slot[candidate.feature]
    cdef const int32_t* order = self.rows.orders + slot * size
    if not candidate.missing_right:
        return order
    cdef Py_ssize_t n_missing = self.rows.n_missing[slot]
    memcpy(out, order + n_missing, (size - n_missing) * sizeof(int32_t))
    memcpy(out + size - n_missing, order, n_missing * sizeof(int32_t))
    return out


cdef inline bint same_value(double a, double b) noexcept nogil:
    return (a == b) | ((a != a) & (b != b))


cdef Py_ssize_t end_of_tie(
    const Splitter* self, const int32_t* order, int32_t feature, Py_ssize_t cut
) noexcept nogil:
    """Return the first cut from `cut` on that falls between two different values."""
    cdef double value = feature_value(self, order[cut - 1], feature)
    cdef Py_ssize_t half, remaining = self.rows.size - cut
    if not same_value(value, feature_value(self, order[cut], feature)):
        return cut
    while remaining > 1:
        half = remaining >> 1
        cut += half * same_value(value, feature_value(self, order[cut + half], feature))
        remaining -= half
    return cut + 1


cdef void scan(
    Width* tag, Splitter* self, const Candidate* candidate, Split* best
) noexcept nogil:
    """Replace `best` if an admissible cut of the candidate beats it.

    The inner loop only asks whether a cut beats the best so far. Admissibility, ties and the
    imbalance penalty can only count against a cut, so they wait until one does.
    """
    cdef double few_sums[3]
    cdef double* sums = few_sums
    cdef Py_ssize_t width
    if Width is One:
        width = 1
    elif Width is Two:
        width = 2
    elif Width is Three:
        width = 3
    else:
        width, sums = self.rule.n_targets, self.sums
    cdef const int32_t* order = order_of(self, candidate, 0)
    cdef const double* targets = self.labels.targets
    cdef const double* mass = self.labels.mass
    cdef const double* reciprocals = self.reciprocals
    cdef Py_ssize_t j, row, cut = 0, size = self.rows.size, n_left = 0
    cdef Py_ssize_t first = max(self.fewest, candidate.first)
    cdef Py_ssize_t last = min(size - self.fewest, candidate.last)
    cdef double total = self.labels.total_mass, left = 0, gain = 0, masses = 1
    cdef double to_beat = best.score / candidate.discount
    cdef bint tied = self.features.ties[candidate.feature] != NO_TIES, narrowed = False
    cdef bint settled = False  # every cut that is left is admissible and has no penalty
    for j in range(width):
        sums[j] = 0
    while first <= last and cut < last:
        while cut < first - 1:
            row = order[cut]
            cut += 1
            for j in range(width):
                sums[j] += targets[row * width + j]
            if mass != NULL:
                left += mass[row]
        while cut < last:
            row = order[cut]
            cut += 1
            sums[0] += targets[row * width]
            gain = sums[0] * sums[0]
            for j in range(1, width):
                sums[j] += targets[row * width + j]
                gain += sums[j] * sums[j]
            if mass == NULL:
                gain *= reciprocals[cut] + reciprocals[size - cut]
                if settled:  # no branch to mispredict
                    n_left += (cut - n_left) & -<Py_ssize_t>(gain > to_beat)
                    gain *= TIE
                    to_beat = gain if gain > to_beat else to_beat
                elif gain > to_beat:
                    break
            else:
                left += mass[row]
                masses = left * (total - left)
                if gain * total > to_beat * masses:
                    gain = gain * total / masses if masses > 0 else 0
                    break
        else:
            break
        if not narrowed:
            narrowed = True
            last = min(last, size - smallest_child(self, order + size - 1, -1, size - cut))
            if cut > last:
                break
            first = smallest_child(self, order, 1, last)
            if self.rule.penalty > 0:
                set_penalties(self, order)
        if tied and cut >= first:
            first = end_of_tie(self, order, candidate.feature, cut)
        if self.rule.penalty > 0:
            gain -= self.penalties[cut]
        if cut >= first and gain > to_beat:
            n_left, to_beat = cut, gain * TIE
        settled = not tied and self.rule.penalty == 0
    if n_left:
        best.candidate, best.n_left = candidate[0], n_left
        best.score = to_beat * candidate.discount


cdef void try_candidate(Splitter* self, const Candidate* candidate, Split* best) noexcept nogil:
    if self.rule.n_targets == 1:
        scan(<One*>NULL, self, candidate, best)
    elif self.rule.n_targets == 2:
        scan(<Two*>NULL, self, candidate, best)
    elif self.rule.n_targets == 3:
        scan(<Three*>NULL, self, candidate, best)
    else:
        scan(<Many*>NULL, self, candidate, best)


cdef void bound_four(Splitter* self, Candidate* candidates, Py_ssize_t count) noexcept nogil:
    """Bound up to four candidates by their best cut, admissible or not.

    For one target of unit mass. It has no branch to mispredict, and four sums at once hide
    the latency of addition.
    """
    cdef const int32_t* orders[4]
    cdef double sums[4]
    cdef double peaks[4]
    cdef const double* targets = self.labels.targets
    cdef const double* factors = self.factors
    cdef Py_ssize_t lane, k
    cdef double gain
    for lane in range(4):
        orders[lane] = order_of(self, candidates + lane, lane) if lane < count else orders[0]
        sums[lane] = peaks[lane] = 0
    for k in range(self.fewest - 1):
        for lane in range(4):
            sums[lane] += targets[orders[lane][k]]
    for k in range(self.fewest - 1, self.rows.size - self.fewest):
        for lane in range(4):
            sums[lane] += targets[orders[lane][k]]
            gain = sums[lane] * sums[lane] * factors[k + 1]
            peaks[lane] = peaks[lane] if peaks[lane] > gain else gain
    for lane in range(4):
        if lane < count:
            candidates[lane].bound = peaks[lane] * candidates[lane].discount


cdef Py_ssize_t draw_features(Splitter* self) noexcept nogil:
    """Shuffle a Poisson number of features to the front."""
    cdef Py_ssize_t i, j, n_features = self.features.count
    cdef double uniform = next_uniform(&self.stream)
    cdef Py_ssize_t count = count_below(self.rule.draw_cdf + 1, n_features - 1, uniform)
    for i in range(count + 1):
        j = i + next_below(&self.stream, n_features - i)
        self.shuffled[i], self.shuffled[j] = self.shuffled[j], self.shuffled[i]
    return count + 1


cdef Py_ssize_t list_numeric(Splitter* self, Py_ssize_t n_drawn, Split* best) noexcept nogil:
    """Scan the numeric candidates that no bound serves; list the others with their bounds."""
    cdef Py_ssize_t i, side, slot, n_missing, count = 0, size = self.rows.size
    cdef bint boundable = self.rule.n_targets == 1 and self.labels.mass == NULL
    cdef int32_t feature
    cdef const int32_t* order
    for i in range(n_drawn):
        feature = self.shuffled[i]
        if self.features.n_levels[feature]:
            continue
        if self.features.bins != NULL:
            sort_feature(self, feature, i)
        slot = self.rows.slot[feature]
        order, n_missing = self.rows.orders + slot * size, self.rows.n_missing[slot]
        if self.features.ties[feature] == MOSTLY_TIES and same_value(
            feature_value(self, order[0], feature), feature_value(self, order[size - 1], feature)
        ):
            continue
        for side in range(1 + (n_missing > 0)):
            self.candidates[count] = whole_order(self, feature, side, i)
            if boundable and self.features.ties[feature] != MOSTLY_TIES:
                count += 1
            else:
                try_candidate(self, self.candidates + count, best)
    for i in range(0, count, 4):
        bound_four(self, self.candidates + i, count - i)
    return count


cdef bint find_split(Splitter* self, Split* best) noexcept nogil:
    if not set_limits(self):
        return False
    cdef Py_ssize_t i, k, leader, size = self.rows.size, n_drawn = draw_features(self)
    cdef Candidate* candidates = self.candidates
    cdef Candidate* chosen
    cdef double highest
    self.bins.in_use = self.features.bins != NULL and (
        size * n_drawn > GROUP_COST * min(n_drawn, self.features.bins_per_row)
    )
    if self.labels.mass == NULL and not self.bins.in_use:
        for k in range(self.fewest, size - self.fewest + 1):
            self.factors[k] = self.reciprocals[k] + self.reciprocals[size - k]
    best.n_left, best.score = 0, 1e-20 * self.labels.total_mass  # above a pure node's rounding
    cdef Py_ssize_t count = (
        list_by_bins(self, n_drawn) if self.bins.in_use else list_numeric(self, n_drawn, best)
    )
    for i in range(n_drawn):
        if self.features.n_levels[self.shuffled[i]]:
            candidates[count] = whole_order(self, self.shuffled[i], False, i)
            assess_levels(self, candidates + count)
            count += 1
    while True:
        leader, highest = -1, best.score
        for i in range(count):
            leader = i if candidates[i].bound > highest else leader
            highest = candidates[i].bound if candidates[i].bound > highest else highest
        if leader < 0:
            return best.n_left > 0
        chosen = candidates + leader
        if not chosen.bins:
            focus_on_best_edge(self, chosen)
        try_candidate(self, chosen, best)
        if chosen.bins != <uint32_t>ALL_BINS and best.score < 0.999 * chosen.bound:
            # The best edge is not admissible, so the best cut may be anywhere.
            chosen.bins, chosen.first, chosen.last = ALL_BINS, 0, size
        else:
            chosen.bound = 0
