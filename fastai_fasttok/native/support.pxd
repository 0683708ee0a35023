# The declarations of support.h, and UTF-8. Text is always valid UTF-8, lone surrogates allowed.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

cdef extern from "support.h" namespace "fasttok" nogil:
    cdef cppclass Array[T]:
        T* data
        size_t size
        size_t capacity
        T& operator[](size_t)
        bint try_reserve(size_t extra)
        bint reserve(size_t extra) except False
        bint push(const T& item) except False
        bint append(const T* items, size_t count) except False
        bint append_padded(const T* items, size_t count) except False
        bint extend_to(size_t count) except False
        void swap(Array[T]& other)

    cdef cppclass SpinLock:
        void acquire()
        void release()

    cdef cppclass Lanes:
        Lanes operator|(Lanes other)
        Lanes operator&(Lanes other)

    T load_relaxed[T](T* place)
    T load_acquire[T](T* place)
    void store_release[T](T* place, T value)
    void prefer_huge_pages(void* start, size_t size)
    void prefetch(const void* place)
    unsigned lowest_bit(uint64_t bits)
    unsigned count_bits(uint64_t bits)
    uint64_t load64(const uint8_t* p)
    uint64_t first_bytes(size_t count, size_t start)
    Lanes lanes_between(const uint8_t* p, uint8_t low, uint8_t high)
    Lanes lanes_equal(const uint8_t* p, uint8_t byte)
    Lanes lanes_alike(const uint8_t* p, const uint8_t* q)
    Lanes lanes_not_ascii(const uint8_t* p)
    uint32_t bits_of(Lanes lanes)
    uint32_t bytes_between(const uint8_t* p, uint8_t low, uint8_t high)
    uint32_t bytes_equal(const uint8_t* p, uint8_t byte)
    uint32_t bytes_not_ascii(const uint8_t* p)

# These only read the interpreter's constant tables, so they need no GIL.
cdef extern from "Python.h" nogil:
    bint is_space "Py_UNICODE_ISSPACE"(uint32_t c)
    bint is_alnum "Py_UNICODE_ISALNUM"(uint32_t c)
    bint is_digit "Py_UNICODE_ISDIGIT"(uint32_t c)
    bint is_upper "Py_UNICODE_ISUPPER"(uint32_t c)
    bint is_lower "Py_UNICODE_ISLOWER"(uint32_t c)
    bint is_title "Py_UNICODE_ISTITLE"(uint32_t c)
    uint32_t to_lower "Py_UNICODE_TOLOWER"(uint32_t c)

ctypedef Array[uint8_t] Bytes


cdef inline uint64_t valid_bits(size_t size) noexcept nogil:
    return (<uint64_t>1 << size) - 1 if size < 64 else ~<uint64_t>0


cdef inline int append_places(Array[uint32_t]* places, size_t base, uint64_t bits) except -1 nogil:
    """Add the place of each bit that is set."""
    cdef size_t i
    places.reserve(64)
    cdef uint32_t* out = places.data + places.size
    places.size += count_bits(bits)
    # Sixteen at a time, wanted or not, so that the loop nearly always ends after one turn.
    while True:
        for i in range(16):
            out[i] = <uint32_t>(base + lowest_bit(bits | <uint64_t>1 << 63))
            bits &= bits - 1
        if not bits:
            return 0
        out += 16


cdef inline size_t char_size(uint8_t lead) noexcept nogil:
    return 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4


cdef inline uint32_t char_at(const uint8_t* p) noexcept nogil:
    if p[0] < 0x80:
        return p[0]
    if p[0] < 0xE0:
        return (p[0] & 0x1F) << 6 | p[1] & 0x3F
    if p[0] < 0xF0:
        return (p[0] & 0x0F) << 12 | (p[1] & 0x3F) << 6 | p[2] & 0x3F
    return (p[0] & 0x07) << 18 | (p[1] & 0x3F) << 12 | (p[2] & 0x3F) << 6 | p[3] & 0x3F


cdef inline size_t previous_char(const uint8_t* text, size_t position) noexcept nogil:
    """Where the character that ends at `position` starts."""
    position -= 1
    while position and text[position] & 0xC0 == 0x80:
        position -= 1
    return position


cdef inline int push_char(Bytes* out, uint32_t c) except -1 nogil:
    cdef size_t i, size = 1 if c < 0x80 else 2 if c < 0x800 else 3 if c < 0x10000 else 4
    out.reserve(4)
    for i in range(1, size):
        out.data[out.size + size - i] = 0x80 | c & 0x3F
        c >>= 6
    out.data[out.size] = <uint8_t>(c if size == 1 else 0xF00 >> size | c)
    out.size += size
    return 0
