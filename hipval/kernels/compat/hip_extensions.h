// What HIP has and CUDA has not. The host lacks it too.
#pragma once

#include "half.h"

#define __HIP_DEVICE_COMPILE__ 1
#define HIP_DYNAMIC_SHARED(Type, name) extern __shared__ Type name[];

#define unsafeAtomicAdd atomicAdd
#define safeAtomicAdd atomicAdd

#ifndef HIPVAL_HAS_FLOAT16
using hipval_float16 = hipval::Half<hipval::F16, struct BuiltInTag>;
#define _Float16 hipval_float16
#endif
#ifndef HIPVAL_HAS_BF16
using hipval_bf16 = hipval::Half<hipval::BF16, struct BuiltInTag>;
#define __bf16 hipval_bf16
#endif

#ifdef HIPVAL_ON_CUDA
// HIP's wave functions take no mask: they act on the lanes that are there.
#define __shfl(...) __shfl_sync(__activemask(), __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(__activemask(), __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(__activemask(), __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(__activemask(), __VA_ARGS__)
#define __ballot(...) hipval::u64(__ballot_sync(__activemask(), __VA_ARGS__))
#define __any(...) __any_sync(__activemask(), __VA_ARGS__)
#define __all(...) __all_sync(__activemask(), __VA_ARGS__)
#define __lane_id hipval::wave::lane
#endif

// Arithmetic on vector types. Being templates, these give way to any that a kernel defines for itself.
namespace hipval {

template <class Vector> struct VectorOf {};

#define HIPVAL_VECTOR(name, length)             \
    template <> struct VectorOf<name##length> { \
        using type = name##length;              \
        using Item = decltype(type::x);         \
    };
#define HIPVAL_VECTORS(name) HIPVAL_VECTOR(name, 2) HIPVAL_VECTOR(name, 3) HIPVAL_VECTOR(name, 4)
HIPVAL_VECTORS(int)
HIPVAL_VECTORS(uint)
HIPVAL_VECTORS(float)
HIPVAL_VECTOR(double, 2)
#undef HIPVAL_VECTORS
#undef HIPVAL_VECTOR

template <class Vector> using ItemOf = typename VectorOf<Vector>::Item;

template <class Vector> HIPVAL_INLINE ItemOf<Vector>* items(Vector& vector) {
    return reinterpret_cast<ItemOf<Vector>*>(&vector);
}

template <class Vector> HIPVAL_INLINE Vector splat(ItemOf<Vector> item) {
    Vector vector;
    for (unsigned at = 0; at < sizeof vector / sizeof item; ++at) items(vector)[at] = item;
    return vector;
}

}  // namespace hipval

#define HIPVAL_VECTOR_OPERATOR(symbol)                                                \
    template <class Vector, class Item = hipval::ItemOf<Vector>>                      \
    HIPVAL_INLINE Vector operator symbol(Vector left, Vector right) {                 \
        for (unsigned at = 0; at < sizeof(Vector) / sizeof(Item); ++at)               \
            hipval::items(left)[at] symbol##= hipval::items(right)[at];               \
        return left;                                                                  \
    }                                                                                 \
    template <class Vector>                                                           \
    HIPVAL_INLINE Vector operator symbol(Vector left, hipval::ItemOf<Vector> right) { \
        return left symbol hipval::splat<Vector>(right);                              \
    }                                                                                 \
    template <class Vector>                                                           \
    HIPVAL_INLINE Vector operator symbol(hipval::ItemOf<Vector> left, Vector right) { \
        return hipval::splat<Vector>(left) symbol right;                              \
    }                                                                                 \
    template <class Vector, class Right, class = hipval::ItemOf<Vector>>              \
    HIPVAL_INLINE Vector& operator symbol##=(Vector& left, Right right) {             \
        return left = left symbol right;                                              \
    }
HIPVAL_VECTOR_OPERATOR(+)
HIPVAL_VECTOR_OPERATOR(-)
HIPVAL_VECTOR_OPERATOR(*)
HIPVAL_VECTOR_OPERATOR(/)
#undef HIPVAL_VECTOR_OPERATOR
