// HIP's vector types, maths and intrinsics, for a CPU compiler.
#pragma once

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../platform.h"

// glibc's assert calls this. A failed one should end the launch, not the process.
#define __assert_fail hipval_assert_fail
// Not a macro for the attribute, because libstdc++ writes __attribute__((__noinline__)).
#define __noinline__

#define HIPVAL_VECTORS(name, Item)                                                         \
    struct name##1 { Item x; };                                                            \
    struct alignas(2 * sizeof(Item)) name##2 { Item x, y; };                               \
    struct name##3 { Item x, y, z; };                                                      \
    struct alignas(sizeof(Item) < 4 ? 4 * sizeof(Item) : 16) name##4 { Item x, y, z, w; }; \
    inline name##1 make_##name##1(Item x) { return {x}; }                                  \
    inline name##2 make_##name##2(Item x, Item y) { return {x, y}; }                       \
    inline name##3 make_##name##3(Item x, Item y, Item z) { return {x, y, z}; }            \
    inline name##4 make_##name##4(Item x, Item y, Item z, Item w) { return {x, y, z, w}; }
HIPVAL_VECTORS(char, signed char)
HIPVAL_VECTORS(uchar, unsigned char)
HIPVAL_VECTORS(short, short)
HIPVAL_VECTORS(ushort, unsigned short)
HIPVAL_VECTORS(int, int)
HIPVAL_VECTORS(uint, unsigned)
HIPVAL_VECTORS(long, long)
HIPVAL_VECTORS(ulong, unsigned long)
HIPVAL_VECTORS(longlong, long long)
HIPVAL_VECTORS(ulonglong, unsigned long long)
HIPVAL_VECTORS(float, float)
HIPVAL_VECTORS(double, double)
#undef HIPVAL_VECTORS

// As on a GPU, a NaN loses to a number.
template <class Left, class Right> inline auto min(Left left, Right right) -> decltype(left + right) {
    return right < left || left != left ? right : left;
}
template <class Left, class Right> inline auto max(Left left, Right right) -> decltype(left + right) {
    return right > left || left != left ? right : left;
}

inline float rsqrtf(float value) { return float(1 / sqrt(double(value))); }
inline float rsqrt(float value) { return rsqrtf(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }
inline float __saturatef(float value) { return fminf(fmaxf(value, 0), 1); }
inline float __fdividef(float left, float right) { return left / right; }
inline float __frcp_rn(float value) { return 1 / value; }
inline float __frsqrt_rn(float value) { return rsqrtf(value); }
inline float __fsqrt_rn(float value) { return sqrtf(value); }
inline float __fadd_rn(float left, float right) { return left + right; }
inline float __fsub_rn(float left, float right) { return left - right; }
inline float __fmul_rn(float left, float right) { return left * right; }
inline float __fdiv_rn(float left, float right) { return left / right; }
inline float __fmaf_rn(float left, float right, float addend) { return fmaf(left, right, addend); }

// glibc declares these names too, but does not export them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf

inline int __float_as_int(float value) { return hipval::bit_cast<int>(value); }
inline unsigned __float_as_uint(float value) { return hipval::bit_cast<unsigned>(value); }
inline float __int_as_float(int bits) { return hipval::bit_cast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return hipval::bit_cast<float>(bits); }
inline long long __double_as_longlong(double value) { return hipval::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return hipval::bit_cast<double>(bits); }
inline float __int2float_rn(int value) { return float(value); }
inline float __uint2float_rn(unsigned value) { return float(value); }
inline int __float2int_rz(float value) {
    return value != value ? 0 : int(fmin(fmax(value, -0x1p31), 0x1p31 - 1));
}
inline int __float2int_rn(float value) { return __float2int_rz(rintf(value)); }
inline int __float2int_rd(float value) { return __float2int_rz(floorf(value)); }
inline int __float2int_ru(float value) { return __float2int_rz(ceilf(value)); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __mul24(int left, int right) { return (left << 8 >> 8) * (right << 8 >> 8); }
inline unsigned __umul24(unsigned left, unsigned right) { return (left & 0xFFFFFF) * (right & 0xFFFFFF); }
inline int __mulhi(int left, int right) { return 1ll * left * right >> 32; }
inline unsigned long long __umul64hi(unsigned long long left, unsigned long long right) {
    return __uint128_t(left) * right >> 64;
}

inline unsigned __brev(unsigned bits) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (bits >> bit & 1);
    return reversed;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = 1ull * high << 32 | low;
    unsigned result = 0;
    for (int byte = 0; byte < 4; ++byte)
        result |= (bytes >> 8 * (selector >> 4 * byte & 7) & 0xFF) << 8 * byte;
    return result;
}

inline long long clock64() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

template <class Type> inline Type __ldg(const Type* address) { return *address; }
[[noreturn]] inline void __trap() { __builtin_trap(); }
