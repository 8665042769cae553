from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline Py_ssize_t pop_lowest_bit(uint32_t* word) noexcept nogil:
    # Read off the exponent of the bit as a double, which needs no compiler intrinsic.
    cdef double bit = word[0] & (0U - word[0])
    cdef uint64_t pattern
    memcpy(&pattern, &bit, 8)
    word[0] &= word[0] - 1
    return (pattern >> 52) - 1023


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
