// Compiles a description of a kernel's parameters into its binary, where `runtime/signature.py` finds it.
#pragma once

#include "../platform.h"

namespace hipval {

template <class Type, bool IsEnum = __is_enum(Type)> struct KindOf {
    static constexpr char value = 's';
};
template <class Type> struct KindOf<Type, true> : KindOf<__underlying_type(Type)> {};
template <class Type> struct KindOf<Type*, false> {
    static constexpr char value = 'u';
};

#define HIPVAL_KIND(Type, letter)             \
    template <> struct KindOf<Type, false> {  \
        static constexpr char value = letter; \
    };
HIPVAL_KIND(void, 'v')
HIPVAL_KIND(bool, 'b')
HIPVAL_KIND(char, 'i')
HIPVAL_KIND(signed char, 'i')
HIPVAL_KIND(short, 'i')
HIPVAL_KIND(int, 'i')
HIPVAL_KIND(long, 'i')
HIPVAL_KIND(long long, 'i')
HIPVAL_KIND(unsigned char, 'u')
HIPVAL_KIND(unsigned short, 'u')
HIPVAL_KIND(unsigned int, 'u')
HIPVAL_KIND(unsigned long, 'u')
HIPVAL_KIND(unsigned long long, 'u')
HIPVAL_KIND(float, 'f')
HIPVAL_KIND(double, 'f')

// Which 16-bit types the compiler has of its own. `hip_extensions.h` supplies the others.
#if defined(HIPVAL_ON_AMD) || (defined(HIPVAL_ON_HOST) && defined(__FLT16_MAX__))
#define HIPVAL_HAS_FLOAT16
HIPVAL_KIND(_Float16, 'f')
#endif
#if !defined(HIPVAL_ON_CUDA) && (defined(__BFLT16_MAX__) || __clang_major__ >= 17)
#define HIPVAL_HAS_BF16
HIPVAL_KIND(__bf16, 'B')
#endif
#ifdef HIPVAL_ON_AMD
HIPVAL_KIND(::__half, 'f')
#ifdef _HIP_BFLOAT16_H_
HIPVAL_KIND(::hip_bfloat16, 'B')
#endif
#endif

struct Parameter {
    u32 size;
    char kind;
    bool is_pointer, is_const;
};

template <class Type, bool IsPointer = false, bool IsConst = false> struct Describe {
    static constexpr Parameter value = {sizeof(Choose<KindOf<Type>::value == 'v', char, Type>),
                                        KindOf<Type>::value, IsPointer, IsConst};
};
template <class Type> struct Describe<Type*> : Describe<Type, true> {};
template <class Type> struct Describe<const Type, true> : Describe<Type, true, true> {};
template <class Type> struct Describe<volatile Type, true> : Describe<Type, true> {};
template <class Type> struct Describe<const volatile Type, true> : Describe<Type, true, true> {};

template <class Kernel> struct Signature {
    static_assert(sizeof(Kernel) == 0, "the name must be that of a __global__ function");
};

template <class... Parameters> struct Signature<void (*)(Parameters...)> {
    struct Record {
        char marker[20];
        u32 count;
        Parameter parameters[sizeof...(Parameters) + 1];
    };

    static constexpr __device__ Record record() {
        return {"hipval:signature:v1", sizeof...(Parameters), {Describe<Parameters>::value...}};
    }
};

}  // namespace hipval
