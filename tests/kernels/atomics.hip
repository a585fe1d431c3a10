#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include "atomic_add.h"

// Thread i adds values[i] to element index[i] of the array that starts at starts[i] and has sizes[i]
// elements.
template <class T> __global__ void add_to_arrays(T* memory, const int* starts, const int* sizes,
                                                 const int* index, const float* values, T* old, int count) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item < count)
        old[item] = hipval::atomic_add(memory + starts[item], index[item], sizes[item], values[item]);
}

template <class T> __global__ void count_in_shared(T* out) {
    __shared__ __align__(4) unsigned short codes[6];
    T* const counts = reinterpret_cast<T*>(codes) + 1;
    if (threadIdx.x < 6) codes[threadIdx.x] = 0;
    __syncthreads();
    hipval::atomic_add(counts, threadIdx.x % 4, 4, 1.0f);
    __syncthreads();
    if (threadIdx.x < 4) out[blockIdx.x * 4 + threadIdx.x] = counts[threadIdx.x];
}

// Lanes retry different numbers of times, and must still all be there for the vote.
template <class T> __global__ void add_then_vote(T* y, int* voters) {
    hipval::atomic_add(y, threadIdx.x % 3, 3, 1.0f);
    voters[blockIdx.x * blockDim.x + threadIdx.x] = __popcll(__ballot(1));
}
