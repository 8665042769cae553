# Which cuts are admissible, and what imbalance costs.

from libc.stdint cimport int32_t

from ._node cimport Splitter, dot, row_column, share_of


cdef struct Spread:
    double mass, total, squares


cdef inline void add_to_spread(
    Spread* spread, const double* column, const double* weights, int32_t row
) noexcept nogil:
    cdef double weight = 1.0 if weights == NULL else weights[row]
    cdef double weighted = column[row] if weights == NULL else weight * column[row]
    spread.mass += weight
    spread.total += weighted
    spread.squares += weighted * column[row]


cdef inline bint is_below(double centred) noexcept nogil:
    return centred < -1e-12  # a value at the mean is not below it, however the mean was rounded


cdef inline const double* balanced_column(const Splitter* self, Py_ssize_t c) noexcept nogil:
    return self.labels.centred + (self.rule.balance_at + c) * self.rows.size


cdef inline bint set_limits(Splitter* self) noexcept nogil:
    """Set what each child needs. Return False if no order of the rows could give it."""
    cdef Py_ssize_t c, i, below, seen, stretch
    cdef Py_ssize_t size = self.rows.size, min_rows = self.rule.min_rows
    cdef const double* weights = self.labels.mass
    cdef const double* column
    cdef const double* weighted
    self.fewest = self.fewest_events = share_of(size, self.rule.alpha)
    for c in range(self.rule.n_balanced):
        weighted = column = balanced_column(self, c)
        below = seen = 0
        while min(below, seen - below) < 2 * min_rows:
            if seen == size:
                return False
            stretch = min(size, seen + 4 * min_rows + 8)
            for i in range(seen, stretch):
                below += is_below(column[i])
            seen = stretch
        if weights != NULL:
            for i in range(size):
                self.labels.scratch[i] = weights[i] * column[i]
            weighted = self.labels.scratch
        self.least_spread[c] = self.rule.alpha * (1 - 1e-12) * dot(weighted, column, size)
        self.fewest = max(self.fewest, 2 * min_rows)
    if self.rule.event_at >= 0:
        if dot(row_column(self, self.rule.event_at), NULL, size) < 2 * self.fewest_events:
            return False
    return 2 * self.fewest <= size


cdef inline Py_ssize_t smallest_child(
    const Splitter* self, const int32_t* end, Py_ssize_t step, Py_ssize_t most
) noexcept nogil:
    """Count the rows that a child needs from one end of an order; more than `most` if none do.

    Every condition only gets easier as a child grows, so all cuts further in are admissible.
    """
    cdef Py_ssize_t c, k, below, needed = self.fewest, min_rows = self.rule.min_rows
    cdef const double* weights = self.labels.mass
    cdef const double* column
    cdef Spread spread
    cdef double events = 0
    for c in range(self.rule.n_balanced):
        column = balanced_column(self, c)
        spread.mass = spread.total = spread.squares = 0
        k = below = 0
        while True:
            if needed > most:
                return needed
            while k < needed:
                add_to_spread(&spread, column, weights, end[k * step])
                below += is_below(column[end[k * step]])
                k += 1
            needed += max(0, min_rows - below) + max(0, min_rows - (k - below))
            if needed == k:
                if (spread.squares - self.least_spread[c]) * spread.mass >= spread.total ** 2:
                    break
                needed += 1
    if self.rule.event_at >= 0:
        column = row_column(self, self.rule.event_at)
        k = 0
        while events < self.fewest_events:
            events += column[end[k * step]]
            k += 1
        needed = max(needed, k)
    return needed


cdef inline void set_penalties(Splitter* self, const int32_t* order) noexcept nogil:
    """Fill penalty / size(left) + penalty / size(right) for each number of rows on the left."""
    cdef Py_ssize_t k, side, size = self.rows.size
    cdef Spread spread
    cdef double child
    for k in range(size):
        self.penalties[k] = 0
    for side in range(2):
        spread.mass = spread.total = spread.squares = 0
        for k in range(1, size):
            child = k
            if self.rule.n_balanced == 1:
                add_to_spread(
                    &spread, balanced_column(self, 0), self.labels.mass,
                    order[size - k if side else k - 1],
                )
                child = max(spread.squares - spread.total ** 2 / spread.mass, 1e-100)
            self.penalties[size - k if side else k] += self.rule.penalty / child
