// The 16-bit types, vectors and library functions of ordinary kernels.
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <stdint.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

template <class From, class To> __global__ void convert(const From* x, To* y, int count) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item < count) y[item] = static_cast<To>(static_cast<float>(x[item]));
}

template <class T> __global__ void arithmetic(const T* a, const T* b, T* out, int count) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item >= count) return;
    T sum = a[item];
    sum += b[item];
    out[item] = sum;
    out[count + item] = a[item] * b[item];
    out[2 * count + item] = a[item] < b[item] ? -a[item] : b[item];
}

__global__ void half_intrinsics(const __half2* a, const half2* b, __half2* out, float* sums) {
    const int item = threadIdx.x;
    out[item] = __hfma2(a[item], b[item], __floats2half2_rn(1.0f, -1.0f));
    const float2 pair = __half22float2(__hadd2(a[item], b[item]));
    sums[item] = pair.x + pair.y + __half2float(__hmul(__low2half(a[item]), __float2half(2.0f)));
}

__global__ void bfloat_intrinsics(const __hip_bfloat162* a, const __hip_bfloat162* b, __hip_bfloat162* out,
                                  float* sums) {
    const int item = threadIdx.x;
    out[item] = __hfma2(a[item], b[item], __float22bfloat162_rn(make_float2(1.0f, -1.0f)));
    const float2 pair = __bfloat1622float2(__hadd2(a[item], b[item]));
    sums[item] = pair.x + pair.y + __bfloat162float(__hmul(__low2bfloat16(a[item]), __float2bfloat16(2.0f)));
}

__global__ void vectors(const float4* x, float4* y) {
    float4 sum = x[threadIdx.x] * 2.0f + make_float4(1, 2, 3, 4);
    sum -= x[threadIdx.x];
    y[threadIdx.x] = sum;
}

template <class T> __global__ void library(const T* x, T* out) {
    static_assert(std::is_same<T, float>::value, "");
    const T value = __ldg(x);
    assert(value > 0);
    const T results[] = {
        expf(value),
        __expf(value),
        std::sqrt(value),
        rsqrtf(value),
        tanhf(value),
        erff(value),
        logf(value),
        fmaxf(value, NAN),
        std::max(value, -FLT_MAX),
        T(min(3, int(value))),
        T(__popc(uint8_t(255))),
        __uint_as_float(__float_as_uint(value) + (1u << 23)),
        T(M_PI),
        -INFINITY,
        std::numeric_limits<T>::lowest(),
    };
    for (std::size_t item = 0; item < sizeof results / sizeof value; ++item) out[item] = results[item];
}

__global__ void scale(float* x, float factor) { x[threadIdx.x] *= factor; }

__global__ void odds_and_ends(float* out) {
    __half_raw raw;
    raw.x = 0x3C00;
    __half one(raw), two = one;
    const __half before = two++;
    float low = 1, high = 2;
    std::swap(low, high);
    const float results[] = {
        __half2float(before), __half2float(two), float(__half_raw(two).x), low,
        float(__hisinf(__float2half(1e5f))), float(__umul24(0x1000003, 5)),
        float(std::is_integral_v<uint8_t> + 2 * std::is_floating_point_v<int>),
    };
    for (int item = 0; item < 7; ++item) out[item] = results[item];
}

template <class T, class Pair> __global__ void hips_own_atomics(T* counts) {
    atomicAdd(counts + 1, T(1.0f));
    unsafeAtomicAdd(reinterpret_cast<Pair*>(counts + 2), Pair(T(1.0f), __shfl_xor(T(0.5f), 1)));
}
