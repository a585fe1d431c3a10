// Atomic addition on float16 and bfloat16 arrays, for any HIP or CUDA kernel. Needs C++17.
//
//     old = hipval::atomic_add(y, index, size, value);  // y[index] += value
//
// `y` points to `size` elements of any 16-bit float type, in global or shared memory, and needs no more
// than 2-byte alignment. `value` is rounded to that type, and so is the sum. An index out of range adds
// nothing and returns zero. Every call that may run at the same time must give the same `y` and `size`
// for an element, since they decide how it is updated.
//
// Hardware updates whole 32-bit words. An element whose word lies inside the array is updated through that
// word. The first or last one, if its word sticks out, is updated alone.
//
//   HIPVAL_ATOMIC_PATH   inside the array                          at its edge
//   native (default)     packed add, or else compare-and-swap      16-bit compare-and-swap, or on AMD a lock
//   packed               packed add, or else an imitation of it    lock
//   cas                  compare-and-swap                          lock
//
// Use `cas` for fine-grained memory on MI200, whose packed add silently does nothing there.
#pragma once

#include "formats.h"

#ifndef HIPVAL_ATOMIC_PATH
#define HIPVAL_ATOMIC_PATH native
#endif

namespace hipval {
namespace atomics {

enum class Path { native, packed, cas };
constexpr Path path = Path::HIPVAL_ATOMIC_PATH;

// Adding it changes no number. Adding +0 would turn -0 into +0.
constexpr u32 minus_zero = 0x8000;

template <class Float> HIPVAL_INLINE u16 sum(u32 left, u32 right) {
    return Float::encode(Float::decode(left) + Float::decode(right));
}

template <class Float> HIPVAL_INLINE bool packs(const void* address) {
    return path != Path::cas && hardware::adds_pairs<Float::kind> && hardware::is_global(address);
}

// Adds to both halves of a word, and returns the old word.
template <class Float> HIPVAL_INLINE u32 add_pair(u32* word, u32 pair) {
    if constexpr (hardware::adds_pairs<Float::kind>)
        if (packs<Float>(word)) return hardware::add_pair<Float::kind>(word, pair);
    return swap_in(word, *word, [=](u32 old) {
        return sum<Float>(old, pair) | u32(sum<Float>(old >> 16, pair >> 16)) << 16;
    });
}

template <class Float> HIPVAL_INLINE u16 add_through_word(u16* element, u16 addend, bool may_hold_nan) {
    // The address picks the half. The index cannot, as the array may start in the middle of a word.
    const u32 is_high = reinterpret_cast<u64>(element) >> 1 & 1;
    const u32 shift = 16 * is_high, neighbour_shift = 16 - shift;
    u32* const word = reinterpret_cast<u32*>(element - is_high);
    // A packed add would replace the bits of a neighbouring NaN, which guard zones rely on.
    if ((path == Path::packed || packs<Float>(word)) &&
        !(may_hold_nan && Float::is_nan(*word >> neighbour_shift)))
        return u16(add_pair<Float>(word, u32(addend) << shift | minus_zero << neighbour_shift) >> shift);
    return u16(swap_in(word, *word,
                       [=](u32 old) {
                           return (old & 0xFFFFu << neighbour_shift) | u32(sum<Float>(old >> shift, addend))
                                                                           << shift;
                       }) >>
               shift);
}

HIPVAL_INLINE u32* lock_of(const u16* element) {
    constexpr u32 lock_count = 251;  // A prime, so that arrays a power of two apart get different locks.
    static u32 locks[lock_count];
    return locks + u32(reinterpret_cast<u64>(element) >> 1) % lock_count;
}

template <class Float> HIPVAL_INLINE u16 add_under_lock(u16* element, u16 addend) {
    // The lanes of a wave run in lockstep, so one that waited for a lock held by another would wait for
    // ever. They take turns instead, and a turn only tries the lock. The vote keeps the compiler from
    // moving the update out of the loop.
    const u64 callers = wave::active();
    u32* const lock = lock_of(element);
    u16 old = 0;
    bool done = false;
    while (const u64 waiting = wave::ballot(callers, !done)) {
        const bool has_turn = (waiting & (0 - waiting)) == u64(1) << wave::lane();
        if (has_turn && atomicCAS(lock, 0u, 1u) == 0) {
            __threadfence();
            volatile u16* const uncached = element;
            old = *uncached;
            *uncached = sum<Float>(old, addend);
            __threadfence();
            atomicExch(lock, 0u);
            done = true;
        } else if (has_turn) {
            wave::pause();
        }
    }
    return old;
}

// `atomic_add` on codes, for an index that is known to be in range.
template <class Float>
HIPVAL_INLINE u16 add(u16* array, i64 index, i64 size, u16 addend, bool may_hold_nan = true) {
    u16* const element = array + index;
    const bool sticks_out = reinterpret_cast<u64>(element) & 2 ? index == 0 : index == size - 1;
    if (!sticks_out) return add_through_word<Float>(element, addend, may_hold_nan);
    if constexpr (Float::bits == 16 && path == Path::native && hardware::swaps_16_bits)
        return swap_in(element, *element, [=](u16 old) { return sum<Float>(old, addend); });
    else return add_under_lock<Float>(element, addend);
}

template <class Type> constexpr bool is_float16 = sizeof(Type) == 2;
template <> inline constexpr bool is_float16<short> = false;
template <> inline constexpr bool is_float16<unsigned short> = false;

}  // namespace atomics

template <class Type, class Value>
HIPVAL_INLINE Type atomic_add(Type* array, i64 index, i64 size, Value value) {
    static_assert(atomics::is_float16<Type>,
                  "hipval::atomic_add needs an array of a float16 or bfloat16 type");
    const wave::Rejoin on_return;
    if (index < 0 || index >= size) return bit_cast<Type>(u16(0));
    u16* const codes = reinterpret_cast<u16*>(array);
    const u16 addend = bit_cast<u16>(static_cast<Type>(value));
    // Each library has its own 16-bit types. How a type stores 1.0 tells its format, and folds to a constant.
    const bool is_f16 = bit_cast<u16>(static_cast<Type>(1.0f)) == 0x3C00;
    return bit_cast<Type>(is_f16 ? atomics::add<F16>(codes, index, size, addend)
                                 : atomics::add<BF16>(codes, index, size, addend));
}

}  // namespace hipval
