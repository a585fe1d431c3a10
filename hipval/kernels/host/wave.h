// HIP's shuffles and votes, for a CPU compiler. Each is one meeting of the lanes that take part.
#pragma once

__forceinline__ unsigned __lane_id() {
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % warpSize;
}

namespace hipval::host {

using Mask = unsigned long long;
struct ActiveLanes {};

__forceinline__ const Meeting& meet(Mask mask, unsigned long long value) {
    return KeepIndex{}, *hipval_meet_lanes(mask, value);
}

__forceinline__ const Meeting& meet(ActiveLanes, unsigned long long value) {
    return KeepIndex{}, *hipval_meet_active_lanes(value);
}

template <class Lanes, class Type> __forceinline__ Type read_lane(Lanes lanes, Type value, int source) {
    static_assert(sizeof(Type) <= 8, "a shuffle moves at most 8 bytes");
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy(static_cast<void*>(&value), &meet(lanes, bits).values[source & (warpSize - 1)],
                     sizeof value);
    return value;
}

// A wave is cut into groups of `width` lanes. A lane whose source lies past its group keeps its own value.
__forceinline__ int source_direct(int lane, int source, int width) {
    return (lane & -width) + (source & (width - 1));
}
__forceinline__ int source_up(int lane, int delta, int width) {
    return lane % width < delta ? lane : lane - delta;
}
__forceinline__ int source_down(int lane, int delta, int width) {
    return lane % width + delta < width ? lane + delta : lane;
}
__forceinline__ int source_xor(int lane, int flip, int width) {
    return (lane ^ flip) < (lane & -width) + width ? lane ^ flip : lane;
}

}  // namespace hipval::host

#define HIPVAL_SHUFFLE(name, source)                                                                         \
    template <class Type> __forceinline__ Type name(Type value, int operand, int width = warpSize) {         \
        using namespace hipval::host;                                                                        \
        return read_lane(ActiveLanes{}, value, source(__lane_id(), operand, width));                         \
    }                                                                                                        \
    template <class Type> __forceinline__ Type name##_sync(unsigned long long mask, Type value, int operand, \
                                                           int width = warpSize) {                           \
        using namespace hipval::host;                                                                        \
        return read_lane(mask, value, source(__lane_id(), operand, width));                                  \
    }
HIPVAL_SHUFFLE(__shfl, source_direct)
HIPVAL_SHUFFLE(__shfl_up, source_up)
HIPVAL_SHUFFLE(__shfl_down, source_down)
HIPVAL_SHUFFLE(__shfl_xor, source_xor)
#undef HIPVAL_SHUFFLE

__forceinline__ unsigned long long __ballot(int vote) {
    return hipval::host::meet(hipval::host::ActiveLanes{}, vote).votes;
}
__forceinline__ unsigned long long __activemask() { return __ballot(1); }
__forceinline__ int __any(int vote) { return __ballot(vote) != 0; }
__forceinline__ int __all(int vote) { return __ballot(!vote) == 0; }

__forceinline__ unsigned long long __ballot_sync(unsigned long long mask, int vote) {
    return hipval::host::meet(mask, vote).votes;
}
__forceinline__ int __any_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__forceinline__ int __all_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
__forceinline__ void __syncwarp(unsigned long long mask = ~0ull) { __ballot_sync(mask, 0); }
