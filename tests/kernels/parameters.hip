#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <stdint.h>

typedef int64_t offset_t;
enum class Mode : uint8_t { plain, fancy };
struct Affine {
    float factor;
    int shift;
};

__global__ void scalars(double* out, int8_t small, unsigned count, offset_t offset, float single, double wide,
                        bool flag, __half half_value, __hip_bfloat16 bfloat_value, Mode mode, Affine affine,
                        const float* optional) {
    const double values[] = {double(small), double(count), double(offset),       single,
                             wide,          double(flag),  float(half_value),    float(bfloat_value),
                             double(mode),  affine.factor, double(affine.shift), optional ? *optional : -1};
    for (int item = 0; item < 12; ++item) out[item] = values[item];
}

template <class T> __global__ void takes(const T* __restrict__ pointer) {}

__global__ void add_one(const float* x, float* y, int x_stride, int y_stride) {
    y[int(threadIdx.x) * y_stride] = x[int(threadIdx.x) * x_stride] + 1;
}

__global__ void write_then_read(float* first, const float* second, float* out) {
    first[1] = 5;
    *out = *static_cast<const volatile float*>(second);
}

__global__ void nothing() {}
