// HIP's keywords, built-in variables, barriers and atomics, for a CPU compiler.
#pragma once

#include "scheduler.h"

// clang keeps source order only if it does not optimise, and then `flatten` reaches just one call deep.
#ifdef HIPVAL_INLINE_EVERYTHING
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#define HIPVAL_END_OF_SOURCE _Pragma("clang attribute pop")
#else
#define HIPVAL_END_OF_SOURCE
#endif

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A worker runs one block at a time.
#define __shared__ thread_local
// Other threads of the block write through the same pointer while this one waits at a barrier.
#define __restrict__

static thread_local dim3 threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim, gridDim;
constexpr int warpSize = HIPVAL_WAVE_SIZE;

extern "C" double exp2(double) noexcept;

namespace hipval::host {

// Other threads run while one waits, and leave their own index behind.
struct KeepIndex {
    const dim3 own = threadIdx;
    __forceinline__ ~KeepIndex() { threadIdx = own; }
};

__forceinline__ Tally barrier(bool vote) { return KeepIndex{}, hipval_barrier(vote); }

template <class Type> struct Same {
    using type = Type;
};

template <class Type, class Change> __forceinline__ Type update(Type* address, Change change) {
    Type old, changed;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do changed = change(old);
    while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return old;
}

}  // namespace hipval::host

__forceinline__ void __syncthreads() { hipval::host::barrier(false); }
__forceinline__ int __syncthreads_count(int vote) { return hipval::host::barrier(vote).votes; }
__forceinline__ int __syncthreads_or(int vote) { return hipval::host::barrier(vote).votes != 0; }
__forceinline__ int __syncthreads_and(int vote) { return hipval::host::barrier(!vote).votes == 0; }

__forceinline__ void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
__forceinline__ void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
__forceinline__ void __threadfence_system() { __threadfence(); }

__forceinline__ unsigned __umulhi(unsigned left, unsigned right) { return 1ull * left * right >> 32; }

#define HIPVAL_ATOMIC(name, result)                                                           \
    template <class Type>                                                                     \
    __forceinline__ Type name(Type* address, typename hipval::host::Same<Type>::type value) { \
        return hipval::host::update(address, [=](Type old) { return Type(result); });         \
    }
HIPVAL_ATOMIC(atomicAdd, old + value)
HIPVAL_ATOMIC(atomicSub, old - value)
HIPVAL_ATOMIC(atomicExch, value)
HIPVAL_ATOMIC(atomicMin, value < old ? value : old)
HIPVAL_ATOMIC(atomicMax, value > old ? value : old)
HIPVAL_ATOMIC(atomicAnd, old& value)
HIPVAL_ATOMIC(atomicOr, old | value)
HIPVAL_ATOMIC(atomicXor, old ^ value)
HIPVAL_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
HIPVAL_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef HIPVAL_ATOMIC

template <class Type> __forceinline__ Type atomicCAS(Type* address,
                                                     typename hipval::host::Same<Type>::type expected,
                                                     typename hipval::host::Same<Type>::type value) {
    __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return expected;
}

#include "wave.h"
