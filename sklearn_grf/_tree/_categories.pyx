"""Turn a categorical feature into an order of the node's splitting rows."""

from libc.math cimport log
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from ._node cimport Candidate, Level, Splitter, feature_value
from ._types cimport level_of, level_words


cdef void tally(Splitter* self, int32_t feature) noexcept nogil:
    """List the levels present; level_sums gets [mass, squared targets, targets...] of each."""
    cdef Py_ssize_t i, j, level, rank, n_present = 0, n_targets = self.rule.n_targets
    cdef Py_ssize_t width = n_targets + 2
    cdef const double* targets = self.labels.targets
    cdef double* sums
    for i in range(self.rows.size):
        self.row_levels[i] = level_of(feature_value(self, i, feature))
    for i in range(self.rows.size):
        level = self.row_levels[i]
        rank = self.level_rank[level]
        if rank < 0:
            rank = self.level_rank[level] = n_present
            self.levels[rank].level, self.levels[rank].size = level, 0
            for j in range(width):
                self.level_sums[rank * width + j] = 0
            n_present += 1
        self.levels[rank].size += 1
        sums = self.level_sums + rank * width
        sums[0] += 1.0 if self.labels.mass == NULL else self.labels.mass[i]
        for j in range(n_targets):
            sums[1] += targets[i * n_targets + j] ** 2
            sums[2 + j] += targets[i * n_targets + j]
    self.n_present = n_present
    for rank in range(n_present):
        self.level_rank[self.levels[rank].level] = -1
        if self.level_sums[rank * width] == 0:  # rows censored before any event have no mass
            self.level_sums[rank * width] = 1


cdef double between_levels(const Splitter* self, Py_ssize_t target) noexcept nogil:
    cdef Py_ssize_t rank, width = self.rule.n_targets + 2
    cdef double total = 0
    for rank in range(self.n_present):
        total += self.level_sums[rank * width + 2 + target] ** 2 / self.level_sums[rank * width]
    return total


cdef void assess_levels(Splitter* self, Candidate* candidate) noexcept nogil:
    """Bound the gain, and discount it for the freedom of choosing the order.

    Noise alone gives L levels a between-level sum of squares of about L - 1 variances, where a
    numeric cut gets one. With r the ratio of that sum to the L - 2 extra variances, the gain is
    multiplied by (r - 1 - log r) / r: what is left is a likelihood ratio with one parameter.
    """
    cdef Py_ssize_t j, rank, width = self.rule.n_targets + 2
    cdef double between = 0, noise = 0, ratio
    tally(self, candidate.feature)
    for j in range(self.rule.n_targets):
        between += between_levels(self, j)
    if self.n_present > 2:
        for rank in range(self.n_present):
            noise += self.level_sums[rank * width + 1] / self.level_sums[rank * width]
        ratio = between / (noise * (self.n_present - 2) / self.n_present)
        candidate.discount *= (ratio - 1 - log(ratio)) / ratio if ratio > 1 else 0
    candidate.bound = between * candidate.discount if self.n_present > 1 else 0


cdef int compare_levels(const void* first, const void* second) noexcept nogil:
    cdef const Level* a = <const Level*>first
    cdef const Level* b = <const Level*>second
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    return a.level - b.level


cdef void order_by_level(Splitter* self, int32_t feature, int32_t* order) noexcept nogil:
    """Sort levels by their mean of the target that separates them most, and rows by level."""
    cdef Py_ssize_t i, j, rank, leading = 0, start = 0, width = self.rule.n_targets + 2
    tally(self, feature)
    for j in range(1, self.rule.n_targets):
        if between_levels(self, j) > between_levels(self, leading) * (1 + 1e-9):
            leading = j
    for rank in range(self.n_present):
        # Single precision, so that equal means tie whatever the rounding of their sums.
        self.levels[rank].key = <float>(
            self.level_sums[rank * width + 2 + leading] / self.level_sums[rank * width]
        )
    qsort(self.levels, self.n_present, sizeof(Level), compare_levels)
    for rank in range(self.n_present):
        self.level_rank[self.levels[rank].level] = start
        start += self.levels[rank].size
    for i in range(self.rows.size):
        order[self.level_rank[self.row_levels[i]]] = i
        self.level_rank[self.row_levels[i]] += 1
    for rank in range(self.n_present):
        self.level_rank[self.levels[rank].level] = -1


cdef void write_level_set(
    const Splitter* self, int32_t feature, Py_ssize_t n_left, uint64_t* words
) noexcept nogil:
    """Record the last order's cut. Levels that the node did not see join the larger child."""
    cdef bint larger_is_right = 2 * n_left < self.rows.size
    cdef Py_ssize_t rank, level, start = 0
    memset(words, 255 * larger_is_right, 8 * level_words(self.features.n_levels[feature]))
    for rank in range(self.n_present):
        level = self.levels[rank].level
        if (start >= n_left) != larger_is_right:
            words[level >> 6] ^= (<uint64_t>1) << (level & 63)
        start += self.levels[rank].size
