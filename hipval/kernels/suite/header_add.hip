// Calls atomic_add.h once for each addend, as a user's kernel would, with no merging.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include "atomic_add.h"

template <class T>
__global__ void header_add(T* guarded, int guard, int size, const int* index, const T* values, int count) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    T* const y = guarded + guard;
    if (item < count) hipval::atomic_add(y, index[item], size, values[item]);
}
