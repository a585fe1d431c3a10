// One implementation of HIP's 16-bit float types and their intrinsics, for compilers that lack them.
// Arithmetic is done in float32 and rounded, which for + - * / and sqrt is the same as rounding once.
#pragma once

#include "../formats.h"
#include "signature.h"

namespace hipval {

// An inexact result gets its last bit set, so that rounding it again is the same as rounding once.
HIPVAL_INLINE float round_to_odd(double value) {
    const float nearest = float(value);
    if (nearest == value || value != value) return nearest;
    return bit_cast<float>((bit_cast<u32>(nearest) - (fabs(double(nearest)) > fabs(value))) | 1);
}

struct RawHalf {
    u16 x;
};

// `Tag` keeps types of one format apart, as kernels may overload on both __half and _Float16.
template <class Float, class Tag = void> struct Half {
    u16 data;

    Half() = default;
    HIPVAL_INLINE Half(float value) : data(Float::encode(value)) {}
    template <class Number, class = decltype(static_cast<double>(Number()))> HIPVAL_INLINE Half(Number value)
        : Half(round_to_odd(static_cast<double>(value))) {}
    HIPVAL_INLINE Half(RawHalf raw) : data(raw.x) {}
    HIPVAL_INLINE operator float() const { return Float::decode(data); }
    HIPVAL_INLINE operator RawHalf() const { return {data}; }
};

template <class Float, class Tag = void> struct alignas(4) Half2 {
    Half<Float, Tag> x, y;

    Half2() = default;
    HIPVAL_INLINE Half2(Half<Float, Tag> x, Half<Float, Tag> y) : x(x), y(y) {}
};

template <class Float, class Tag> struct KindOf<Half<Float, Tag>, false> {
    static constexpr char value = Float::kind == Kind16::f16 ? 'f' : 'B';
};

}  // namespace hipval

#define HIPVAL_ANY_HALF template <class Float, class Tag> HIPVAL_INLINE
#define HIPVAL_ONE hipval::Half<Float, Tag>
#define HIPVAL_TWO hipval::Half2<Float, Tag>
#define HIPVAL_LIKE_ONE hipval::Exactly<hipval::Half<Float, Tag>>

namespace hipval {

#define HIPVAL_OPERATOR(symbol)                                                                  \
    HIPVAL_ANY_HALF HIPVAL_ONE operator symbol(HIPVAL_ONE left, HIPVAL_ONE right) {              \
        return float(left) symbol float(right);                                                  \
    }                                                                                            \
    HIPVAL_ANY_HALF HIPVAL_TWO operator symbol(HIPVAL_TWO left, HIPVAL_TWO right) {              \
        return {left.x symbol right.x, left.y symbol right.y};                                   \
    }                                                                                            \
    HIPVAL_ANY_HALF HIPVAL_ONE& operator symbol##=(HIPVAL_ONE& left, HIPVAL_LIKE_ONE right) {    \
        return left = left symbol right;                                                         \
    }                                                                                            \
    HIPVAL_ANY_HALF HIPVAL_TWO& operator symbol##=(HIPVAL_TWO& left, HIPVAL_TWO right) {         \
        return left = left symbol right;                                                         \
    }
HIPVAL_OPERATOR(+)
HIPVAL_OPERATOR(-)
HIPVAL_OPERATOR(*)
HIPVAL_OPERATOR(/)
#undef HIPVAL_OPERATOR

HIPVAL_ANY_HALF HIPVAL_ONE& operator++(HIPVAL_ONE& value) { return value += 1.0f; }
HIPVAL_ANY_HALF HIPVAL_ONE operator++(HIPVAL_ONE& value, int) {
    const HIPVAL_ONE old = value;
    return ++value, old;
}
HIPVAL_ANY_HALF HIPVAL_ONE operator-(HIPVAL_ONE value) { return -float(value); }
HIPVAL_ANY_HALF HIPVAL_TWO operator-(HIPVAL_TWO value) { return {-value.x, -value.y}; }

}  // namespace hipval

#define HIPVAL_UNARY(name, name2, function)                                              \
    HIPVAL_ANY_HALF HIPVAL_ONE name(HIPVAL_ONE value) { return function(float(value)); } \
    HIPVAL_ANY_HALF HIPVAL_TWO name2(HIPVAL_TWO value) { return {name(value.x), name(value.y)}; }
HIPVAL_UNARY(__hneg, __hneg2, -)
HIPVAL_UNARY(__habs, __habs2, fabsf)
HIPVAL_UNARY(hrcp, h2rcp, 1.0f /)
HIPVAL_UNARY(hsqrt, h2sqrt, sqrtf)
HIPVAL_UNARY(hrsqrt, h2rsqrt, rsqrtf)
HIPVAL_UNARY(hexp, h2exp, expf)
HIPVAL_UNARY(hexp2, h2exp2, exp2f)
HIPVAL_UNARY(hlog, h2log, logf)
HIPVAL_UNARY(hlog2, h2log2, log2f)
HIPVAL_UNARY(hsin, h2sin, sinf)
HIPVAL_UNARY(hcos, h2cos, cosf)
HIPVAL_UNARY(hfloor, h2floor, floorf)
HIPVAL_UNARY(hceil, h2ceil, ceilf)
HIPVAL_UNARY(htrunc, h2trunc, truncf)
HIPVAL_UNARY(hrint, h2rint, rintf)
#undef HIPVAL_UNARY

#define HIPVAL_BINARY(name, name2, result)                                                     \
    HIPVAL_ANY_HALF HIPVAL_ONE name(HIPVAL_ONE left, HIPVAL_LIKE_ONE right) { return result; } \
    HIPVAL_ANY_HALF HIPVAL_TWO name2(HIPVAL_TWO left, HIPVAL_TWO right) {                      \
        return {name(left.x, right.x), name(left.y, right.y)};                                 \
    }
HIPVAL_BINARY(__hadd, __hadd2, left + right)
HIPVAL_BINARY(__hsub, __hsub2, left - right)
HIPVAL_BINARY(__hmul, __hmul2, left * right)
HIPVAL_BINARY(__hdiv, __h2div, left / right)
HIPVAL_BINARY(__hmin, __hmin2, fminf(left, right))
HIPVAL_BINARY(__hmax, __hmax2, fmaxf(left, right))
#undef HIPVAL_BINARY

#define HIPVAL_COMPARISON(name, symbol)                                 \
    HIPVAL_ANY_HALF bool name(HIPVAL_ONE left, HIPVAL_LIKE_ONE right) { \
        return float(left) symbol float(right);                         \
    }
HIPVAL_COMPARISON(__heq, ==)
HIPVAL_COMPARISON(__hlt, <)
HIPVAL_COMPARISON(__hle, <=)
HIPVAL_COMPARISON(__hgt, >)
HIPVAL_COMPARISON(__hge, >=)
#undef HIPVAL_COMPARISON

HIPVAL_ANY_HALF bool __hne(HIPVAL_ONE left, HIPVAL_LIKE_ONE right) {
    return __hlt(left, right) || __hgt(left, right);
}
HIPVAL_ANY_HALF bool __hisinf(HIPVAL_ONE value) { return isinf(float(value)); }
HIPVAL_ANY_HALF bool __hisnan(HIPVAL_ONE value) { return !__heq(value, value); }

HIPVAL_ANY_HALF HIPVAL_ONE __hfma(HIPVAL_ONE left, HIPVAL_LIKE_ONE right, HIPVAL_LIKE_ONE addend) {
    return double(left) * double(right) + double(addend);
}
HIPVAL_ANY_HALF HIPVAL_TWO __hfma2(HIPVAL_TWO left, HIPVAL_TWO right, HIPVAL_TWO addend) {
    return {__hfma(left.x, right.x, addend.x), __hfma(left.y, right.y, addend.y)};
}

HIPVAL_ANY_HALF float __low2float(HIPVAL_TWO pair) { return pair.x; }
HIPVAL_ANY_HALF float __high2float(HIPVAL_TWO pair) { return pair.y; }
HIPVAL_ANY_HALF HIPVAL_TWO __lowhigh2highlow(HIPVAL_TWO pair) { return {pair.y, pair.x}; }

// The host's own atomics, loads and shuffles are templates that take these types as they are.
#ifndef HIPVAL_ON_HOST
#define HIPVAL_AS_WORD(Type, Word)                                                  \
    HIPVAL_ANY_HALF Type __ldg(const Type* address) { return *address; }            \
    HIPVAL_ANY_HALF Type atomicAdd(Type* address, hipval::Exactly<Type> value) {    \
        using namespace hipval;                                                     \
        const wave::Rejoin on_return;                                               \
        Word* const word = reinterpret_cast<Word*>(address);                        \
        return bit_cast<Type>(swap_in(word, *word, [=](Word old) {                  \
            return bit_cast<Word>(bit_cast<Type>(old) + value);                     \
        }));                                                                        \
    }
HIPVAL_AS_WORD(HIPVAL_ONE, u16)
HIPVAL_AS_WORD(HIPVAL_TWO, u32)
#undef HIPVAL_AS_WORD
#endif

#ifdef HIPVAL_ON_CUDA
#define HIPVAL_SHUFFLE(name)                                                                                \
    HIPVAL_ANY_HALF HIPVAL_ONE name(unsigned mask, HIPVAL_ONE value, int operand, int width = 32) {         \
        return hipval::bit_cast<HIPVAL_ONE>(hipval::u16(name(mask, unsigned(value.data), operand, width))); \
    }                                                                                                       \
    HIPVAL_ANY_HALF HIPVAL_TWO name(unsigned mask, HIPVAL_TWO value, int operand, int width = 32) {         \
        return hipval::bit_cast<HIPVAL_TWO>(name(mask, hipval::bit_cast<unsigned>(value), operand, width)); \
    }
HIPVAL_SHUFFLE(__shfl_sync)
HIPVAL_SHUFFLE(__shfl_up_sync)
HIPVAL_SHUFFLE(__shfl_down_sync)
HIPVAL_SHUFFLE(__shfl_xor_sync)
#undef HIPVAL_SHUFFLE
#endif

// HIP names each conversion after its type: __half2float, __bfloat162float.
#define HIPVAL_CONVERSIONS(name, One, Two)                                                            \
    HIPVAL_INLINE float __##name##2float(One value) { return value; }                                 \
    HIPVAL_INLINE One __float2##name(float value) { return value; }                                   \
    HIPVAL_INLINE One __float2##name##_rn(float value) { return value; }                              \
    HIPVAL_INLINE One __float2##name##_rz(float value) {                                              \
        const One nearest = value;                                                                    \
        return hipval::bit_cast<One>(hipval::u16(nearest.data - (fabsf(nearest) > fabsf(value))));    \
    }                                                                                                 \
    HIPVAL_INLINE One __double2##name(double value) { return value; }                                 \
    HIPVAL_INLINE One __int2##name##_rn(int value) { return value; }                                  \
    HIPVAL_INLINE int __##name##2int_rn(One value) { return __float2int_rn(value); }                  \
    HIPVAL_INLINE int __##name##2int_rz(One value) { return __float2int_rz(value); }                  \
    HIPVAL_INLINE unsigned short __##name##_as_ushort(One value) { return value.data; }               \
    HIPVAL_INLINE short __##name##_as_short(One value) { return value.data; }                         \
    HIPVAL_INLINE One __ushort_as_##name(unsigned short bits) { return hipval::bit_cast<One>(bits); } \
    HIPVAL_INLINE One __short_as_##name(short bits) { return hipval::bit_cast<One>(bits); }           \
    HIPVAL_INLINE One __low2##name(Two pair) { return pair.x; }                                       \
    HIPVAL_INLINE One __high2##name(Two pair) { return pair.y; }                                      \
    HIPVAL_INLINE Two make_##name##2(One low, One high) { return {low, high}; }                       \
    HIPVAL_INLINE Two __halves2##name##2(One low, One high) { return {low, high}; }                   \
    HIPVAL_INLINE Two __##name##2##name##2(One value) { return {value, value}; }                      \
    HIPVAL_INLINE Two __float2##name##2_rn(float value) { return {value, value}; }                    \
    HIPVAL_INLINE Two __floats2##name##2_rn(float low, float high) { return {low, high}; }            \
    HIPVAL_INLINE Two __float22##name##2_rn(float2 pair) { return {float(pair.x), float(pair.y)}; }   \
    HIPVAL_INLINE float2 __##name##22float2(Two pair) { return make_float2(pair.x, pair.y); }
