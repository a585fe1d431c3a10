// The parts of the standard library that ordinary kernels use, for hiprtc and NVRTC, which have none.
#pragma once

#include "../platform.h"

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
#ifdef HIPVAL_ON_AMD  // These have to agree with hiprtc's own, and with those of NVIDIA's headers.
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
typedef long int64_t;
typedef unsigned long uint64_t;
#endif
typedef long intptr_t;
typedef unsigned long uintptr_t;
typedef long ptrdiff_t;

#ifdef HIPVAL_ON_CUDA
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#else
#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")
#endif
#define HUGE_VALF INFINITY
#ifndef assert
#define assert(condition) ((condition) ? void() : __builtin_trap())
#endif
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
#ifndef INT_MAX
#define INT_MAX 0x7fffffff
#endif
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX 0x7fffffffffffffffll
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 0xffffffffffffffffull
#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// What a compiler already declares in `std` hides the same name here, with no clash.
namespace hipval::standard {

using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::intptr_t, ::ptrdiff_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;
using ::abs, ::ceil, ::cos, ::erf, ::exp, ::exp2, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::isfinite, ::isinf,
    ::isnan;
using ::log, ::log2, ::pow, ::rint, ::round, ::sin, ::sqrt, ::tanh;

template <class Type> constexpr __device__ Type min(Type left, Type right) {
    return right < left ? right : left;
}
template <class Type> constexpr __device__ Type max(Type left, Type right) {
    return left < right ? right : left;
}

template <class Left, class Right> struct is_same {
    static constexpr bool value = false;
};
template <class Type> struct is_same<Type, Type> {
    static constexpr bool value = true;
};
template <class Left, class Right> constexpr bool is_same_v = is_same<Left, Right>::value;
template <bool Condition, class Then, class Else> using conditional = Choice<Condition, Then, Else>;
template <bool Condition, class Then, class Else> using conditional_t = Choose<Condition, Then, Else>;
template <bool Condition, class Type = void> struct enable_if {};
template <class Type> struct enable_if<true, Type> {
    using type = Type;
};
template <bool Condition, class Type = void> using enable_if_t = typename enable_if<Condition, Type>::type;

template <class Type, class... Among> struct IsAmong {
    static constexpr bool value = (is_same_v<const Type, const Among> || ...);
};
template <class Type> using is_floating_point = IsAmong<Type, float, double>;
template <class Type> using is_integral =
    IsAmong<Type, bool, char, signed char, short, int, long, i64, u8, u16, u32, unsigned long, u64>;
template <class Type> constexpr bool is_floating_point_v = is_floating_point<Type>::value;
template <class Type> constexpr bool is_integral_v = is_integral<Type>::value;

template <class Type> __device__ void swap(Type& left, Type& right) {
    const Type old = left;
    left = right, right = old;
}

template <class Type> struct numeric_limits;
#define HIPVAL_LIMIT(Type, name, value) \
    static constexpr __device__ Type name() { return value; }
#define HIPVAL_INTEGER_LIMITS(Type, least, most) \
    template <> struct numeric_limits<Type> {    \
        HIPVAL_LIMIT(Type, min, least)           \
        HIPVAL_LIMIT(Type, max, most)            \
        HIPVAL_LIMIT(Type, lowest, least)        \
    };
#define HIPVAL_FLOAT_LIMITS(Type, PREFIX)             \
    template <> struct numeric_limits<Type> {         \
        HIPVAL_LIMIT(Type, min, PREFIX##_MIN)         \
        HIPVAL_LIMIT(Type, max, PREFIX##_MAX)         \
        HIPVAL_LIMIT(Type, lowest, -PREFIX##_MAX)     \
        HIPVAL_LIMIT(Type, epsilon, PREFIX##_EPSILON) \
        HIPVAL_LIMIT(Type, infinity, INFINITY)        \
        HIPVAL_LIMIT(Type, quiet_NaN, NAN)            \
    };
HIPVAL_INTEGER_LIMITS(int32_t, INT32_MIN, INT32_MAX)
HIPVAL_INTEGER_LIMITS(uint32_t, 0, UINT32_MAX)
HIPVAL_INTEGER_LIMITS(int64_t, INT64_MIN, INT64_MAX)
HIPVAL_INTEGER_LIMITS(uint64_t, 0, UINT64_MAX)
HIPVAL_FLOAT_LIMITS(float, FLT)
HIPVAL_FLOAT_LIMITS(double, DBL)
#undef HIPVAL_FLOAT_LIMITS
#undef HIPVAL_INTEGER_LIMITS
#undef HIPVAL_LIMIT

}  // namespace hipval::standard

namespace std {
using namespace hipval::standard;
}
