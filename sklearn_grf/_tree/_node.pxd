# What the stages of growing share about the node being split.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ._random cimport Stream


cdef struct Features:
    const double* values      # (rows, count), row-major
    Py_ssize_t count
    const int32_t* n_levels   # 0 for a numeric feature
    const uint8_t* ties       # a Ties value
    # Nodes either keep an order of every numeric feature, or count their rows in bins.
    const uint32_t* bins      # (n_rows, bins_per_row), a byte of steps a feature; or NULL
    Py_ssize_t bins_per_row
    const int32_t* mixed      # (STEPS, groups, N_BINS, GROUP): -1 if a bin holds several values
    const int32_t* ranks      # (count, n_rows); negative if missing
    Py_ssize_t n_rows


cdef enum:
    N_BINS = 32  # bin 0 holds the missing values
    STEPS = 4  # to a bin
    GROUP = 4  # features whose bins share a word
    ALL_BINS = -1
    AHEAD = 12  # rows whose bins are prefetched; `ids` can be read this far past a node


cdef enum Ties:
    NO_TIES = 0
    SOME_TIES = 1
    MOSTLY_TIES = 2


cdef struct Rule:
    # Positions among the row columns, or -1. Outcomes come first.
    Py_ssize_t treatment_at, instrument_at, balance_at, weight_at, event_at
    Py_ssize_t n_outcomes, n_treatments, n_balanced, n_centred, n_targets
    bint intercept            # whether the node's own regression has one
    Py_ssize_t min_rows
    double alpha, penalty
    const double* emphasis    # multiplies each treatment's targets, if there are several
    const double* quantiles   # n_targets of them
    const double* class_codes  # (n_targets + 1, n_targets)
    const double* draw_cdf    # of the number of features tried


cdef struct Rows:
    # A node's splitting rows, numbered from 0 so that their data is contiguous.
    Py_ssize_t size
    const int32_t* ids        # rows of the feature matrix
    const double* columns     # column c starts at c * stride
    Py_ssize_t stride
    int32_t* slot             # which order is each feature's; -1 if it has none yet
    int32_t* orders           # order s starts at s * size; NaN sorts first
    int32_t* n_missing        # per order
    const int32_t* outcome_order  # for quantiles and log-rank


cdef struct Labels:
    # Every criterion is |sum of targets|^2 * (1 / left mass + 1 / right mass).
    double* targets           # (size, n_targets), weighted and summing to zero
    const double* mass        # per row; NULL means 1
    double total_mass
    double* centred           # the first n_centred columns, column c at c * size
    double* scratch           # two columns
    double* system            # small matrices


cdef struct Candidate:
    int32_t feature
    int32_t missing_right
    double discount           # multiplies the gain
    double bound              # no cut of this candidate scores more; with bins, only a guess
    uint32_t bins             # a bit for each that must be sorted; none before the first try
    int32_t first, last       # the cuts to try


cdef struct Split:
    Candidate candidate
    Py_ssize_t n_left
    double score


cdef struct Level:
    double key
    int32_t level
    int32_t size


cdef struct Bins:
    bint in_use               # at this node
    int phase                 # steps by which this node shifts the edges
    int64_t* words            # (words, size): what each row adds to a cell
    int64_t* cells            # (words, groups counted, N_BINS, GROUP)
    Py_ssize_t word_stride
    int32_t* groups           # those counted
    int32_t* place            # of each among them
    Py_ssize_t n_ordered      # features whose rows the node has put in order of bin
    uint32_t* unsorted        # per order, a bit for each bin that is still unsorted
    uint64_t* keys
    float* peaks              # (groups counted, 3, GROUP): best gains, NaN left and right; boosts


cdef struct Splitter:
    Features features
    Rule rule
    Rows rows
    Labels labels
    Bins bins
    Stream stream
    Py_ssize_t fewest         # rows on either side, before the conditions that depend on order
    Py_ssize_t fewest_events
    double* least_spread      # per balanced column
    const double* reciprocals  # 1 / k
    double* factors           # 1 / k + 1 / (size - k)
    double* penalties
    double* sums
    int32_t* shuffled
    Candidate* candidates
    int32_t* spare_orders     # four orders
    int32_t* row_levels
    int32_t* level_rank       # all -1 between calls
    Level* levels
    Py_ssize_t n_present
    double* level_sums


cdef inline double feature_value(const Splitter* self, int32_t row, int32_t feature) noexcept nogil:
    return self.features.values[self.rows.ids[row] * self.features.count + feature]


cdef inline const double* row_column(const Splitter* self, Py_ssize_t column) noexcept nogil:
    if column < 0:
        return NULL
    return self.rows.columns + column * self.rows.stride


cdef inline Candidate whole_order(
    const Splitter* self, int32_t feature, bint missing_right, Py_ssize_t draw
) noexcept nogil:
    # Small nodes often split alike on several features. The first drawn wins, not the rounding.
    cdef double discount = 1 - 1e-10 * (2 * draw + missing_right)
    return Candidate(feature, missing_right, discount, INFINITY, ALL_BINS, 0, self.rows.size)


cdef inline Py_ssize_t share_of(Py_ssize_t size, double share) noexcept nogil:
    """Round share * size up, to at least 1, unless only rounding put it above a whole number."""
    return <Py_ssize_t>(share * size - 1e-9) + 1


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    """Return the sum of a * b, or of a if b is NULL. Four sums hide the latency of addition."""
    cdef double sums[4]
    cdef Py_ssize_t i = 0, lane
    for lane in range(4):
        sums[lane] = 0
    while i + 4 <= size:
        for lane in range(4):
            sums[lane] += a[i + lane] * b[i + lane] if b != NULL else a[i + lane]
        i += 4
    while i < size:
        sums[0] += a[i] * b[i] if b != NULL else a[i]
        i += 1
    return (sums[0] + sums[2]) + (sums[1] + sums[3])
