// From a work item's number to its place in three strided arrays. `ops/walk.py` fills these structs in.
#pragma once

#include "platform.h"

namespace hipval {

struct Divisor {
    u64 value;
    u32 multiplier, shift;

    // GPUs have no integer divide. This multiply and shift is exact below 2^31.
    HIPVAL_INLINE u32 divide(u32 number) const { return (__umulhi(number, multiplier) + number) >> shift; }
    HIPVAL_INLINE u64 divide(u64 number) const { return number / value; }
};

// `side` is an array with one item for each block of the other two: scales, or row indices.
struct Offsets {
    i64 source, target, side;
};

struct Axis {
    Divisor size, block;
    Offsets strides;
};

template <int Rank> struct Walk {
    u64 count;
    Axis axes[Rank];  // The fastest first.

    template <class Index> HIPVAL_INLINE Offsets locate(Index item) const {
        Offsets at = {0, 0, 0};
#pragma unroll
        for (int rank = 0; rank < Rank; ++rank) {
            const Axis& axis = axes[rank];
            const Index outer = rank + 1 < Rank ? axis.size.divide(item) : 0;
            const Index position = item - outer * Index(axis.size.value);
            at.source += position * axis.strides.source;
            at.target += position * axis.strides.target;
            at.side += axis.block.divide(position) * axis.strides.side;
            item = outer;
        }
        return at;
    }
};

}  // namespace hipval
