"""Pseudo-outcomes of a node. Row columns are standardised, so tolerances are relative."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from ._linalg cimport solve_in_place
from ._node cimport Splitter, dot, row_column, share_of


cdef void centre(Splitter* self) noexcept nogil:
    cdef Py_ssize_t c, i, size = self.rows.size
    cdef const double* weights = row_column(self, self.rule.weight_at)
    cdef const double* column
    cdef double* out
    cdef double mean
    self.labels.mass = weights
    self.labels.total_mass = size if weights == NULL else dot(weights, NULL, size)
    for c in range(self.rule.n_centred):
        column, out = row_column(self, c), self.labels.centred + c * size
        mean = dot(column, weights, size) / self.labels.total_mass
        for i in range(size):
            out[i] = column[i] - mean


cdef inline void set_target(
    Splitter* self, Py_ssize_t target, const double* a, const double* b
) noexcept nogil:
    cdef Py_ssize_t i, width = self.rule.n_targets
    cdef double* out = self.labels.targets + target
    for i in range(self.rows.size):
        out[i * width] = a[i] * b[i] if b != NULL else a[i]


cdef inline void add_multiple(
    double* out, double factor, const double* column, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] += factor * column[i]


cdef bint by_mean(Splitter* self) noexcept nogil:
    cdef Py_ssize_t d
    centre(self)
    for d in range(self.rule.n_outcomes):
        set_target(self, d, self.labels.centred + d * self.rows.size, self.labels.mass)
    return True


cdef const double* weighted(Splitter* self, const double* column) noexcept nogil:
    cdef Py_ssize_t i
    if self.labels.mass == NULL:
        return column
    for i in range(self.rows.size):
        self.labels.scratch[i] = column[i] * self.labels.mass[i]
    return self.labels.scratch


cdef bint by_gradient(Splitter* self) noexcept nogil:
    """A^-1 Z (Y - W beta) with A = Z'W. One treatment needs no A: it would only rescale."""
    cdef Py_ssize_t size = self.rows.size, K = self.rule.n_treatments, D = self.rule.n_outcomes
    cdef Py_ssize_t j, k, d, i, width = K + D + K
    cdef double* system = self.labels.system  # [A | Z'Y | I]
    cdef double* outcomes = self.labels.centred
    cdef const double* treatments = outcomes + self.rule.treatment_at * size
    cdef const double* instruments = outcomes + self.rule.instrument_at * size
    cdef double* influence = self.labels.scratch + size
    cdef const double* lever = NULL
    cdef Py_ssize_t stride = size
    cdef double factor
    centre(self)
    if not self.rule.intercept:  # the rule's balance still reads the centred columns
        treatments = row_column(self, self.rule.treatment_at)
        instruments, stride = row_column(self, self.rule.instrument_at), self.rows.stride
        for d in range(D):
            memcpy(outcomes + d * size, row_column(self, d), size * sizeof(double))
    for j in range(K):
        lever = weighted(self, instruments + j * stride)
        for k in range(K):
            system[j * width + k] = dot(lever, treatments + k * stride, size)
            system[j * width + K + D + k] = self.labels.total_mass * (j == k)
        for d in range(D):
            system[j * width + K + d] = dot(lever, outcomes + d * size, size)
    if size <= K or not solve_in_place(system, K, width, 1e-10 * self.labels.total_mass):
        return False
    for d in range(D):
        for k in range(K):
            add_multiple(
                outcomes + d * size, -system[k * width + K + d], treatments + k * stride, size
            )
    for j in range(K):
        if K > 1:
            for i in range(size):
                influence[i] = 0
            for k in range(K):
                factor = self.rule.emphasis[j] * system[j * width + K + D + k]
                add_multiple(influence, factor, instruments + k * stride, size)
            lever = weighted(self, influence)
        for d in range(D):
            set_target(self, j * D + d, lever, outcomes + d * size)
    return True


cdef bint by_quantile(Splitter* self) noexcept nogil:
    """Class labels, coded in one dimension fewer than one-hot at the same distances."""
    cdef Py_ssize_t size = self.rows.size, width = self.rule.n_targets
    cdef const int32_t* order = self.rows.outcome_order
    cdef const double* outcome = row_column(self, 0)
    cdef const double* codes = self.rule.class_codes
    cdef double* mean = self.labels.system  # followed by each class's centred code
    cdef int32_t* steps = self.row_levels  # by how much the class rises at each place in the order
    cdef Py_ssize_t label, i, j, start = 0, end
    cdef double mass
    centre(self)
    cdef const double* weights = self.labels.mass
    cdef double per_mass = 1 / self.labels.total_mass
    for j in range(width):
        mean[j] = 0
    memset(steps, 0, (size + 1) * sizeof(int32_t))
    for label in range(width + 1):
        end = size
        if label < width:
            end = max(start, share_of(size, self.rule.quantiles[label]))
            while end < size and outcome[order[end]] == outcome[order[end - 1]]:
                end += 1
        mass = end - start
        if weights != NULL:
            mass = 0
            for i in range(start, end):
                mass += weights[order[i]]
        for j in range(width):
            mean[j] += mass * codes[label * width + j]
        steps[end] += 1
        start = end
    for label in range(width + 1):
        for j in range(width):
            mean[(label + 1) * width + j] = codes[label * width + j] - mean[j] * per_mass
    if width == 3:  # the default, unrolled
        write_classes(self, steps, 3)
    else:
        write_classes(self, steps, width)
    return True


cdef inline void write_classes(
    Splitter* self, const int32_t* steps, Py_ssize_t width
) noexcept nogil:
    cdef const double* code = self.labels.system + width
    cdef const int32_t* order = self.rows.outcome_order
    cdef const double* weights = self.labels.mass
    cdef double* targets = self.labels.targets
    cdef Py_ssize_t i, j, size = self.rows.size
    for i in range(size):
        code += steps[i] * width
        memcpy(targets + order[i] * width, code, width * sizeof(double))
    if weights != NULL:
        for i in range(size):
            for j in range(width):
                targets[i * width + j] *= weights[i]


cdef bint by_log_rank(Splitter* self) noexcept nogil:
    """Observed minus expected events, with the expected events as mass."""
    cdef Py_ssize_t size = self.rows.size, start = 0, end, i, event_times = 0
    cdef const int32_t* order = self.rows.outcome_order
    cdef const double* time = row_column(self, 0)
    cdef const double* event = row_column(self, self.rule.event_at)
    cdef double events, hazard = 0, total = 0
    while start < size:
        end, events = start + 1, event[order[start]]
        while end < size and time[order[end]] == time[order[start]]:
            events += event[order[end]]
            end += 1
        hazard += events * self.reciprocals[size - start]
        total += events
        event_times += events > 0
        for i in range(start, end):
            self.labels.targets[order[i]] = event[order[i]] - hazard
            self.labels.scratch[order[i]] = hazard
        start = end
    self.labels.mass, self.labels.total_mass = self.labels.scratch, total
    return event_times >= 2


cdef Relabeler relabeler(str name) except NULL:
    if name == "mean":
        return by_mean
    if name == "gradient":
        return by_gradient
    if name == "quantile":
        return by_quantile
    if name == "log_rank":
        return by_log_rank
    raise ValueError(f"No relabeling is called {name!r}.")
