# SplitMix64 (Steele, Lea and Flood 2014), as a stream and as a keyed hash.

from libc.stdint cimport uint64_t


cdef inline uint64_t random_key(uint64_t seed, uint64_t index) noexcept nogil:
    # A bijection of the index, so keys never tie.
    cdef uint64_t bits = seed + index * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef struct Stream:
    uint64_t seed
    uint64_t position


cdef inline uint64_t next_bits(Stream* stream) noexcept nogil:
    stream.position += 1
    return random_key(stream.seed, stream.position)


cdef inline Py_ssize_t next_below(Stream* stream, Py_ssize_t bound) noexcept nogil:
    return ((next_bits(stream) >> 32) * <uint64_t>bound) >> 32


cdef inline double next_uniform(Stream* stream) noexcept nogil:
    return <long long>(next_bits(stream) >> 11) / 9007199254740992.0
