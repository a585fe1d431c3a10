// Two ways in which a block keeps float32 sums in shared memory, so that few additions reach global memory.
#pragma once

#include "platform.h"

namespace hipval {

// Sums for the first indices to claim a slot. Indices that come often tend to come early, and those are the
// ones whose atomics would queue up in global memory.
struct Table {
    static constexpr int threads = 512, slot_bits = 12, slots = 1 << slot_bits;
    static constexpr bool has_every_slot = false;
    static constexpr u32 vacant = ~0u;
    u32* keys;
    float* sums;
    // The items are dealt out in stripes.
    u32 stripe = blockIdx.x, stripes = gridDim.x;

    HIPVAL_INLINE Table(u32* shared, u32, u32)
        : keys(shared), sums(reinterpret_cast<float*>(shared + slots)) {
        for (int slot = threadIdx.x; slot < slots; slot += threads) keys[slot] = vacant, sums[slot] = -0.0f;
    }

    HIPVAL_INLINE bool takes(i64 index) const { return index >= 0; }

    // Null if another index has the slot.
    HIPVAL_INLINE float* sum_for(i64 index) const {
        if (index >= vacant) return nullptr;
        // Fibonacci hashing spreads a range of indices evenly, and also multiples of a power of two.
        const u32 key = u32(index), slot = key * 2654435769u >> (32 - slot_bits);
        u32 owner = *static_cast<volatile u32*>(keys + slot);
        if (owner == vacant) owner = atomicCAS(keys + slot, vacant, key);
        return owner == vacant || owner == key ? sums + slot : nullptr;
    }

    template <class Use> HIPVAL_INLINE void for_each(Use use) const {
        for (int slot = threadIdx.x; slot < slots; slot += threads)
            if (keys[slot] != vacant) use(keys[slot], sums[slot]);
    }
};

// A sum for each of `size` neighbouring indices. Every stripe is read by one block for each window.
struct Window {
    static constexpr int threads = 1024;
    static constexpr bool has_every_slot = true;
    float* sums;
    u32 first, size, stripe, stripes;

    HIPVAL_INLINE Window(u32* shared, u32 size, u32 windows)
        : sums(reinterpret_cast<float*>(shared)),
          first(blockIdx.x % windows * size),
          size(size),
          stripe(blockIdx.x / windows),
          stripes(gridDim.x / windows) {
        for (u32 slot = threadIdx.x; slot < size; slot += threads) sums[slot] = -0.0f;
    }

    HIPVAL_INLINE bool takes(i64 index) const { return u32(index) - first < size; }

    HIPVAL_INLINE float* sum_for(i64 index) const { return sums + (u32(index) - first); }

    template <class Use> HIPVAL_INLINE void for_each(Use use) const {
        for (u32 slot = threadIdx.x; slot < size; slot += threads)
            if (bit_cast<u32>(sums[slot]) != bit_cast<u32>(-0.0f)) use(first + slot, sums[slot]);
    }
};

// A thread that loses a race for a slot keeps that slot's addends to itself from then on. The most frequent
// indices lose most often, and their updates would otherwise make the whole block wait in line.
struct Backlog {
    float* slot = nullptr;
    float sum;

    HIPVAL_INLINE void add(float* target, float addend) {
        if (target == slot) {
            sum += addend;
        } else if (!try_add(target, addend)) {
            flush();
            slot = target, sum = addend;
        }
    }

    HIPVAL_INLINE void flush() const {
        if (slot) atomicAdd(slot, sum);
    }

    static HIPVAL_INLINE bool try_add(float* target, float addend) {
        u32* const word = reinterpret_cast<u32*>(target);
        const u32 old = *static_cast<volatile u32*>(word);
        return atomicCAS(word, old, bit_cast<u32>(bit_cast<float>(old) + addend)) == old;
    }
};

}  // namespace hipval
