// What the kernels that `formula/compiled.py` writes have in common: their operands, and NumPy's functions.
#pragma once

#include "formats.h"

#ifdef HIPVAL_ON_HOST
#include <math.h>
#endif

namespace hipval {

constexpr int formula_threads = 256;

using i8 = signed char;
using i16 = short;

// Strided inputs, strided float64 outputs, and numbers. They share their tables, so that none is empty.
template <int Rank, int Inputs, int Outputs, int Numbers> struct Operands {
    // The fastest first: a size, and then each array's stride in bytes.
    i64 axes[Rank][1 + Inputs + Outputs];
    // The inputs' addresses, the outputs' addresses, and the numbers' bits.
    u64 words[Inputs + Outputs + Numbers];
    // This launch's range of results.
    u64 first, end;

    struct Place {
        u64 position[Rank];
    };

    // Sets the positions on the axes from `From` up to `To`, along which `item` counts.
    template <int From = 0, int To = Rank> HIPVAL_INLINE void locate(Place& at, u64 item) const {
#pragma unroll
        for (int axis = From; axis < To; ++axis) {
            const u64 size = axes[axis][0], outer = axis + 1 < To && item >= size ? item / size : 0;
            at.position[axis] = item - outer * size;
            item = outer;
        }
    }

    // One element a thread: in a loop, the strides and constants would overfill AMD's scalar registers.
    HIPVAL_INLINE bool find_own(Place& at) const {
        const u64 item = first + u64(blockIdx.x) * blockDim.x + threadIdx.x;
        locate(at, item);
        return item < end;
    }

    template <class Type> HIPVAL_INLINE Type load(int input, const Place& at) const {
        return *reinterpret_cast<const Type*>(address(input, at));
    }

    HIPVAL_INLINE double number(int index) const { return bit_cast<double>(words[Inputs + Outputs + index]); }

    HIPVAL_INLINE void store(int output, const Place& at, double value) const {
        *reinterpret_cast<double*>(address(Inputs + output, at)) = value;
    }

private:
    HIPVAL_INLINE u64 address(int array, const Place& at) const {
        u64 address = words[array];
#pragma unroll
        for (int axis = 0; axis < Rank; ++axis) address += at.position[axis] * axes[axis][1 + array];
        return address;
    }
};

// As in NumPy, a NaN wins.
HIPVAL_INLINE double least(double a, double b) { return a < b || a != a ? a : b; }
HIPVAL_INLINE double greatest(double a, double b) { return a > b || a != a ? a : b; }
HIPVAL_INLINE double sign(double a) { return a > 0 ? 1.0 : a < 0 ? -1.0 : a == 0 ? 0.0 : a; }

// A product that is never fused with a sum, so that it rounds as NumPy's does.
HIPVAL_INLINE double times(double a, double b) {
#if defined(HIPVAL_ON_CUDA)
    return __dmul_rn(a, b);
#else
#if defined(__clang__)
#pragma clang fp contract(off)
#endif
    return a * b;
#endif
}

}  // namespace hipval
