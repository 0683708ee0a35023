// What Cython can't express: containers with destructors, atomics and vector instructions.
#pragma once
#include <Python.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#if (defined(__SSE2__) || defined(_M_X64)) && !defined(FASTTOK_PORTABLE)
#include <emmintrin.h>
#define FASTTOK_SSE2 1
#elif (defined(__aarch64__) || defined(_M_ARM64)) && !defined(FASTTOK_PORTABLE)
#include <arm_neon.h>
#define FASTTOK_NEON 1
#endif
#ifdef _MSC_VER
#include <intrin.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Words are packed into hash keys in little-endian order."
#endif

namespace fasttok {

// Loops read and write whole blocks, so every array has this many spare bytes past its capacity.
constexpr size_t PADDING = 128;

// Errors are raised in Python, since C++ exceptions would make the build a good deal slower.
inline bool raise_memory_error() {
    PyGILState_STATE state = PyGILState_Ensure();
    PyErr_NoMemory();
    PyGILState_Release(state);
    return false;
}

template <typename T>
struct Array {
    T* data = nullptr;
    size_t size = 0, capacity = 0;

    Array() = default;
    Array(const Array&) = delete;
    ~Array() { std::free(data); }
    T& operator[](size_t i) { return data[i]; }
    bool try_reserve(size_t extra) { return size + extra < capacity || grow(size + extra); }
    bool reserve(size_t extra) { return try_reserve(extra) || raise_memory_error(); }
    bool push(const T& item) {
        if (!reserve(1)) return false;
        data[size++] = item;
        return true;
    }
    bool append(const T* items, size_t count) {
        if (!reserve(count)) return false;
        if (count) std::memcpy(data + size, items, count * sizeof(T));
        size += count;
        return true;
    }
    // For short runs from another array: whole blocks, with no call and seldom a second iteration.
    bool append_padded(const T* items, size_t count) {
        if (!reserve(count)) return false;
        char* to = reinterpret_cast<char*>(data + size);
        size_t done = 0;
        do std::memcpy(to + done, reinterpret_cast<const char*>(items) + done, 64);
        while ((done += 64) < count * sizeof(T));
        size += count;
        return true;
    }
    // Lengthens the array to `count` items, if it is shorter, with zeros.
    bool extend_to(size_t count) {
        if (count <= size) return true;
        if (!reserve(count - size)) return false;
        std::memset(data + size, 0, (count - size) * sizeof(T));
        size = count;
        return true;
    }
    void swap(Array& other) {
        std::swap(data, other.data);
        std::swap(size, other.size);
        std::swap(capacity, other.capacity);
    }

  private:
    bool grow(size_t needed) {
        size_t wanted = needed + needed / 2 + 16;
        void* grown = std::realloc(data, wanted * sizeof(T) + PADDING);
        if (!grown) return false;
        data = static_cast<T*>(grown);
        capacity = wanted;
        return true;
    }
};

// Space that never moves, since other threads hold its address.
struct Arena {
    size_t allocated = 0;

    ~Arena() {
        for (size_t i = 0; i < blocks.size; i++) std::free(blocks[i]);
    }
    // Null if memory ran out.
    uint8_t* allocate(size_t size) {
        size = (size + 3) & ~size_t(3);
        if (size > room) {
            size_t block_size = size > 0x10000 ? size : 0x10000;
            void* block = blocks.try_reserve(1) ? std::malloc(block_size) : nullptr;
            if (!block) return nullptr;
            blocks[blocks.size++] = next = static_cast<uint8_t*>(block);
            allocated += room = block_size;
        }
        room -= size;
        return (next += size) - size;
    }

  private:
    Array<uint8_t*> blocks;
    uint8_t* next = nullptr;
    size_t room = 0;
};

// Held for about a microsecond, where a mutex would put the waiting thread to sleep.
struct SpinLock {
    std::atomic<bool> held{false};
    // Gives up after a few microseconds. Then the holder is growing a table, or has lost its core.
    bool try_acquire() {
        for (int spins = 0; spins < 10000; spins++)
            if (!held.load(std::memory_order_relaxed) && !held.exchange(true, std::memory_order_acquire))
                return true;
        return false;
    }
    void acquire() {
        for (int tries = 0; !try_acquire(); tries++)
            if (tries < 8) std::this_thread::yield();
            else std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    void release() { held.store(false, std::memory_order_release); }
};

// Writes to a table without changing it, before its lock is taken. The first write to a huge page
// takes milliseconds, for which every other thread would have to wait.
inline void touch(uint64_t* address) {
    uint64_t empty = 0;
    reinterpret_cast<std::atomic<uint64_t>*>(address)->compare_exchange_strong(empty, 0, std::memory_order_relaxed);
}

template <typename T>
inline T load_acquire(T* address) {
    return reinterpret_cast<std::atomic<T>*>(address)->load(std::memory_order_acquire);
}

template <typename T>
inline T load_relaxed(T* address) {
    return reinterpret_cast<std::atomic<T>*>(address)->load(std::memory_order_relaxed);
}

template <typename T>
inline void store_release(T* address, T value) {
    reinterpret_cast<std::atomic<T>*>(address)->store(value, std::memory_order_release);
}

// Large tables are read at random, where small pages would miss the TLB on most look-ups.
inline void prefer_huge_pages(void* start, size_t bytes) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
    uintptr_t first = (reinterpret_cast<uintptr_t>(start) + 4095) & ~uintptr_t(4095);
    if (bytes >= (4u << 20)) madvise(reinterpret_cast<void*>(first), bytes - 4096, MADV_HUGEPAGE);
#endif
}

inline void prefetch(const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
#elif defined(FASTTOK_SSE2)
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

inline unsigned lowest_bit(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long index;
    _BitScanForward64(&index, bits);
    return index;
#else
    return __builtin_ctzll(bits);
#endif
}

inline uint64_t load64(const uint8_t* bytes) {
    uint64_t word;
    std::memcpy(&word, bytes, 8);
    return word;
}

// A hash of 16 bytes: both halves of a wide product. Neither constant is a text's bytes in UTF-8,
// so no text makes a factor 0.
inline uint64_t mix(uint64_t a, uint64_t b) {
    a ^= 0xC2B2AE3D27D4EBFF;
    b ^= 0x9FB21C651E98FF25;
#ifdef _MSC_VER
    return a * b ^ __umulh(a, b);
#else
    __uint128_t product = __uint128_t(a) * b;
    return uint64_t(product) ^ uint64_t(product >> 64);
#endif
}

// For each value of a byte, the positions of the bits that are set, and their count.
struct BitPositions {
    uint32_t positions[256][8];
    uint8_t counts[256];
    constexpr BitPositions() : positions(), counts() {
        for (unsigned byte = 0; byte < 256; byte++)
            for (unsigned bit = 0; bit < 8; bit++)
                if (byte >> bit & 1) positions[byte][counts[byte]++] = bit;
    }
};

// Writes `base` plus the position of each bit that is set, with no branch. Returns their end, past
// which it writes up to 8 numbers more.
inline uint32_t* write_positions(uint32_t* out, uint32_t base, uint64_t bits) {
    alignas(64) static constexpr BitPositions table;
#ifdef FASTTOK_SSE2
    __m128i bases = _mm_set1_epi32(base);
#elif defined(FASTTOK_NEON)
    uint32x4_t bases = vdupq_n_u32(base);
#endif
#ifdef __GNUC__
#pragma GCC unroll 8
#endif
    for (unsigned shift = 0; shift < 64; shift += 8) {
        uint8_t byte = uint8_t(bits >> shift);
#ifdef FASTTOK_SSE2
        const __m128i* found = reinterpret_cast<const __m128i*>(table.positions[byte]);
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_add_epi32(found[0], bases));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 4), _mm_add_epi32(found[1], bases));
        bases = _mm_add_epi32(bases, _mm_set1_epi32(8));
#elif defined(FASTTOK_NEON)
        const uint32_t* found = table.positions[byte];
        uint32x4_t low = vaddq_u32(vld1q_u32(found), bases), high = vaddq_u32(vld1q_u32(found + 4), bases);
        vst1q_u32(out, low);
        vst1q_u32(out + 4, high);
        bases = vaddq_u32(bases, vdupq_n_u32(8));
#else
        for (unsigned i = 0; i < 8; i++) out[i] = table.positions[byte][i] + base + shift;
#endif
        out += table.counts[byte];
    }
    return out;
}

// Eight bytes of a mask whose first `count` bytes, up to 16, are set, from its byte `from` on.
inline uint64_t first_bytes(size_t count, size_t from) {
    static const uint64_t ones_then_zeros[4] = {~uint64_t(0), ~uint64_t(0), 0, 0};
    return load64(reinterpret_cast<const uint8_t*>(ones_then_zeros) + 16 - count + from);
}

// The results of a test of 16 bytes. `bits_of` gives a bit for each, the first byte's the lowest.
#ifdef FASTTOK_SSE2
struct Lanes {
    __m128i flags;
    Lanes operator|(Lanes other) const { return {_mm_or_si128(flags, other.flags)}; }
    Lanes operator&(Lanes other) const { return {_mm_and_si128(flags, other.flags)}; }
};
inline __m128i load16(const uint8_t* p) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(p)); }
inline Lanes lanes_between(const uint8_t* p, uint8_t low, uint8_t high) {
    __m128i from_least = _mm_add_epi8(load16(p), _mm_set1_epi8(char(128 - low)));
    return {_mm_cmplt_epi8(from_least, _mm_set1_epi8(char(high - low - 127)))};
}
inline Lanes lanes_equal(const uint8_t* p, uint8_t byte) { return {_mm_cmpeq_epi8(load16(p), _mm_set1_epi8(byte))}; }
inline Lanes lanes_alike(const uint8_t* p, const uint8_t* q) { return {_mm_cmpeq_epi8(load16(p), load16(q))}; }
inline Lanes lanes_not_ascii(const uint8_t* p) { return {load16(p)}; }
inline Lanes lanes_letters(const uint8_t* p) {
    __m128i from_least = _mm_add_epi8(_mm_or_si128(load16(p), _mm_set1_epi8(32)), _mm_set1_epi8(128 - 'a'));
    return {_mm_cmplt_epi8(from_least, _mm_set1_epi8(-128 + 26))};
}
inline uint32_t bits_of(Lanes lanes) { return _mm_movemask_epi8(lanes.flags); }
#elif defined(FASTTOK_NEON)
struct Lanes {
    uint8x16_t flags;  // a byte of 0 or 255 for each
    Lanes operator|(Lanes other) const { return {vorrq_u8(flags, other.flags)}; }
    Lanes operator&(Lanes other) const { return {vandq_u8(flags, other.flags)}; }
};
inline Lanes between(uint8x16_t bytes, uint8_t low, uint8_t high) {
    return {vcleq_u8(vsubq_u8(bytes, vdupq_n_u8(low)), vdupq_n_u8(uint8_t(high - low)))};
}
inline Lanes lanes_between(const uint8_t* p, uint8_t low, uint8_t high) { return between(vld1q_u8(p), low, high); }
inline Lanes lanes_equal(const uint8_t* p, uint8_t byte) { return {vceqq_u8(vld1q_u8(p), vdupq_n_u8(byte))}; }
inline Lanes lanes_alike(const uint8_t* p, const uint8_t* q) { return {vceqq_u8(vld1q_u8(p), vld1q_u8(q))}; }
inline Lanes lanes_not_ascii(const uint8_t* p) { return {vcgeq_u8(vld1q_u8(p), vdupq_n_u8(0x80))}; }
inline Lanes lanes_letters(const uint8_t* p) { return between(vorrq_u8(vld1q_u8(p), vdupq_n_u8(32)), 'a', 'z'); }
// NEON can't gather a bit from each byte. So each byte keeps its own bit, and neighbours are added.
inline uint8x16_t own_bits(Lanes lanes) {
    return vandq_u8(lanes.flags, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
}
inline uint8x16_t add_pairs(uint8x16_t bytes) { return vpaddq_u8(bytes, bytes); }
inline uint32_t bits_of(Lanes lanes) {
    return vgetq_lane_u16(vreinterpretq_u16_u8(add_pairs(add_pairs(add_pairs(own_bits(lanes))))), 0);
}
#else
struct Lanes {
    uint64_t low, high;  // a byte of 0 or 1 for each
    Lanes operator|(Lanes other) const { return {low | other.low, high | other.high}; }
    Lanes operator&(Lanes other) const { return {low & other.low, high & other.high}; }
};
template <typename Test>
inline Lanes test16(Test test) {
    // A plain loop, so that the compiler can vectorize it.
    uint8_t flags[16];
    for (int i = 0; i < 16; i++) flags[i] = test(i);
    return {load64(flags), load64(flags + 8)};
}
inline Lanes lanes_between(const uint8_t* p, uint8_t low, uint8_t high) {
    return test16([=](int i) { return uint8_t(p[i] - low) <= uint8_t(high - low); });
}
inline Lanes lanes_equal(const uint8_t* p, uint8_t byte) { return lanes_between(p, byte, byte); }
inline Lanes lanes_alike(const uint8_t* p, const uint8_t* q) {
    return test16([=](int i) { return p[i] == q[i]; });
}
inline Lanes lanes_not_ascii(const uint8_t* p) { return lanes_between(p, 0x80, 0xFF); }
inline Lanes lanes_letters(const uint8_t* p) { return lanes_between(p, 'a', 'z') | lanes_between(p, 'A', 'Z'); }
inline uint32_t bits_of(Lanes lanes) {
    const uint64_t gather = 0x0102040810204080;
    return uint32_t(lanes.low * gather >> 56 | lanes.high * gather >> 56 << 8);
}
#endif

// The same for 64 bytes.
struct Lanes64 {
    Lanes a, b, c, d;
    Lanes64 operator|(Lanes64 other) const { return {a | other.a, b | other.b, c | other.c, d | other.d}; }
    Lanes64 operator&(Lanes64 other) const { return {a & other.a, b & other.b, c & other.c, d & other.d}; }
};
inline Lanes64 lanes64_between(const uint8_t* p, uint8_t low, uint8_t high) {
    return {lanes_between(p, low, high), lanes_between(p + 16, low, high),
            lanes_between(p + 32, low, high), lanes_between(p + 48, low, high)};
}
inline Lanes64 lanes64_equal(const uint8_t* p, uint8_t byte) {
    return {lanes_equal(p, byte), lanes_equal(p + 16, byte), lanes_equal(p + 32, byte), lanes_equal(p + 48, byte)};
}
inline Lanes64 lanes64_not_ascii(const uint8_t* p) {
    return {lanes_not_ascii(p), lanes_not_ascii(p + 16), lanes_not_ascii(p + 32), lanes_not_ascii(p + 48)};
}
inline Lanes64 lanes64_letters(const uint8_t* p) {
    return {lanes_letters(p), lanes_letters(p + 16), lanes_letters(p + 32), lanes_letters(p + 48)};
}
#ifdef FASTTOK_NEON
inline bool any_of(Lanes64 lanes) {
    return vmaxvq_u32(vreinterpretq_u32_u8((lanes.a | lanes.b | lanes.c | lanes.d).flags));
}
inline uint64_t bits64_of(Lanes64 lanes) {
    uint8x16_t low = vpaddq_u8(own_bits(lanes.a), own_bits(lanes.b));
    uint8x16_t high = vpaddq_u8(own_bits(lanes.c), own_bits(lanes.d));
    return vgetq_lane_u64(vreinterpretq_u64_u8(add_pairs(vpaddq_u8(low, high))), 0);
}
#else
inline bool any_of(Lanes64 lanes) { return bits_of(lanes.a | lanes.b | lanes.c | lanes.d); }
inline uint64_t bits64_of(Lanes64 lanes) {
    return bits_of(lanes.a) | bits_of(lanes.b) << 16 | uint64_t(bits_of(lanes.c) | bits_of(lanes.d) << 16) << 32;
}
#endif

}  // namespace fasttok
