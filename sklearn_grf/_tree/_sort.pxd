from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef inline Py_ssize_t pop_lowest_bit(uint32_t* word) noexcept nogil:
    # Read off the exponent of the bit as a double, which needs no compiler intrinsic.
    cdef double bit = word[0] & (0U - word[0])
    cdef uint64_t pattern
    memcpy(&pattern, &bit, 8)
    word[0] &= word[0] - 1
    return (pattern >> 52) - 1023


cdef inline Py_ssize_t count_below(const double* values, Py_ssize_t size, double x) noexcept nogil:
    """Count the sorted values that are less than x, by a binary search that never branches."""
    cdef Py_ssize_t half, count = 0, remaining = size + 1
    while remaining > 1:
        half = remaining >> 1
        count += half & -<Py_ssize_t>(values[count + half - 1] < x)
        remaining -= half
    return count


cdef inline void sort_distinct(
    int32_t* values, Py_ssize_t size, uint32_t* words, uint32_t* summary, Py_ssize_t n_summary
) noexcept nogil:
    """Sort through a two-level bit set, which is left all zero."""
    cdef Py_ssize_t i, word, count = 0
    for i in range(size):
        words[values[i] >> 5] |= 1U << (values[i] & 31)
        summary[values[i] >> 10] |= 1U << ((values[i] >> 5) & 31)
    for i in range(n_summary):
        while summary[i]:
            word = 32 * i + pop_lowest_bit(summary + i)
            while words[word]:
                values[count] = 32 * word + pop_lowest_bit(words + word)
                count += 1


cdef enum:
    MOST_COUNTED = 64
    DIGIT = 8  # bits


cdef inline void sort_by_rank(
    int32_t* rows, const int32_t* ranks, Py_ssize_t size, uint64_t* keys
) noexcept nogil:
    """Sort rows by their distinct ranks. `keys` has room for twice the rows."""
    cdef int32_t starts[1 << DIGIT]
    cdef uint64_t* spare = keys + size
    cdef Py_ssize_t i, j, shift = 32
    cdef int32_t below, lowest = ranks[0], highest = ranks[0]
    if size <= MOST_COUNTED:  # quadratic, but it vectorises and never branches
        for i in range(size):
            below = 0
            for j in range(size):
                below += ranks[j] < ranks[i]
            keys[i] = <uint64_t>below << 32 | rows[i]
        for i in range(size):
            rows[keys[i] >> 32] = <int32_t>keys[i]
        return
    for i in range(size):
        lowest, highest = min(lowest, ranks[i]), max(highest, ranks[i])
    for i in range(size):
        keys[i] = <uint64_t>(ranks[i] - lowest) << 32 | rows[i]
    highest -= lowest
    while highest:  # a radix sort, lowest digit first
        memset(starts, 0, sizeof(starts))
        for i in range(size):
            starts[<uint8_t>(keys[i] >> shift)] += 1
        below = 0
        for j in range(min(highest + 1, 1 << DIGIT)):
            starts[j], below = below, below + starts[j]
        for i in range(size):
            j = <uint8_t>(keys[i] >> shift)
            below = starts[j]
            starts[j], spare[below] = below + 1, keys[i]
        keys, spare, shift, highest = spare, keys, shift + DIGIT, highest >> DIGIT
    for i in range(size):
        rows[i] = <int32_t>keys[i]
