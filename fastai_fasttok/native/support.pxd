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

    cdef cppclass Arena:
        size_t allocated
        uint8_t* allocate(size_t size)

    cdef cppclass SpinLock:
        bint try_acquire()
        void acquire()
        void release()

    cdef cppclass Lanes:
        Lanes operator|(Lanes other)
        Lanes operator&(Lanes other)

    cdef cppclass Lanes64:
        Lanes64 operator|(Lanes64 other)
        Lanes64 operator&(Lanes64 other)

    T load_relaxed[T](T* address)
    T load_acquire[T](T* address)
    void store_release[T](T* address, T value)
    void touch(uint64_t* address)
    void prefer_huge_pages(void* start, size_t size)
    void prefetch(const void* address)
    unsigned lowest_bit(uint64_t bits)
    uint32_t* write_positions(uint32_t* out, uint32_t base, uint64_t bits)
    uint64_t mix(uint64_t a, uint64_t b)
    uint64_t load64(const uint8_t* p)
    uint64_t first_bytes(size_t count, size_t start)
    Lanes lanes_between(const uint8_t* p, uint8_t low, uint8_t high)
    Lanes lanes_equal(const uint8_t* p, uint8_t byte)
    Lanes lanes_alike(const uint8_t* p, const uint8_t* q)
    Lanes lanes_not_ascii(const uint8_t* p)
    uint32_t bits_of(Lanes lanes)
    Lanes64 lanes64_between(const uint8_t* p, uint8_t low, uint8_t high)
    Lanes64 lanes64_equal(const uint8_t* p, uint8_t byte)
    Lanes64 lanes64_not_ascii(const uint8_t* p)
    Lanes64 lanes64_letters(const uint8_t* p)
    bint any_of(Lanes64 lanes)
    uint64_t bits64_of(Lanes64 lanes)

cdef extern from * nogil:
    bint unlikely(bint condition)  # a macro of Cython's

# These only read the interpreter's constant tables, so they need no GIL.
cdef extern from "Python.h" nogil:
    bint is_space "Py_UNICODE_ISSPACE"(uint32_t c)
    bint is_alnum "Py_UNICODE_ISALNUM"(uint32_t c)
    bint is_digit "Py_UNICODE_ISDIGIT"(uint32_t c)
    bint is_decimal "Py_UNICODE_ISDECIMAL"(uint32_t c)
    bint is_upper "Py_UNICODE_ISUPPER"(uint32_t c)
    bint is_lower "Py_UNICODE_ISLOWER"(uint32_t c)
    bint is_title "Py_UNICODE_ISTITLE"(uint32_t c)
    uint32_t to_lower "Py_UNICODE_TOLOWER"(uint32_t c)

ctypedef Array[uint8_t] Bytes


cdef inline uint64_t valid_bits(size_t size) noexcept nogil:
    return (<uint64_t>1 << size) - 1 if size < 64 else ~<uint64_t>0


cdef inline int append_positions(Array[uint32_t]* out, size_t base, uint64_t bits) except -1 nogil:
    """Append `base` plus the position of each bit that is set."""
    out.reserve(64)
    out.size = write_positions(out.data + out.size, <uint32_t>base, bits) - out.data
    return 0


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


cdef inline uint8_t* write_char(uint8_t* out, uint32_t c) noexcept nogil:
    """Write a character's UTF-8, and return its end."""
    if c < 0x80:
        out[0] = c
        return out + 1
    if c < 0x800:
        out[0], out[1] = 0xC0 | c >> 6, 0x80 | c & 0x3F
        return out + 2
    if c < 0x10000:
        out[0], out[1], out[2] = 0xE0 | c >> 12, 0x80 | c >> 6 & 0x3F, 0x80 | c & 0x3F
        return out + 3
    out[0], out[1] = 0xF0 | c >> 18, 0x80 | c >> 12 & 0x3F
    out[2], out[3] = 0x80 | c >> 6 & 0x3F, 0x80 | c & 0x3F
    return out + 4


cdef inline int push_char(Bytes* out, uint32_t c) except -1 nogil:
    out.reserve(4)
    out.size = write_char(out.data + out.size, c) - out.data
    return 0
