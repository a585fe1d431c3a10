// Barriers, shared memory, shuffles and votes, also where the lanes of a wave part ways.
#include <hip/hip_runtime.h>

#include <cstdint>

__device__ int wave_sum(int value) {
    for (int offset = warpSize / 2; offset; offset /= 2) value += __shfl_xor(value, offset);
    return value;
}

__device__ int lanes_here() { return __popcll(__ballot(1)); }

__global__ void shuffles(int* out, int width) {
    const int item = threadIdx.x, count = blockDim.x;
    out[0 * count + item] = __shfl(item, 3, width);
    out[1 * count + item] = __shfl_up(item, 2, width);
    out[2 * count + item] = __shfl_down(item, 2, width);
    out[3 * count + item] = __shfl_xor(item, 5, width);
    out[4 * count + item] = int(__shfl_down(item + 0.5, 1, width) * 2);
    out[5 * count + item] = warpSize;
}

__global__ void votes(const int* flags, uint64_t* out, int count) {
    const int item = threadIdx.x;
    if (item >= count) return;
    out[3 * item] = __ballot(flags[item]);
    out[3 * item + 1] = __any(flags[item]);
    out[3 * item + 2] = __all(flags[item]);
}

// Each slot gets the number of lanes that reached one call together.
__global__ void divergence(int* out, int rounds) {
    const int lane = threadIdx.x % warpSize;
    int* const mine = out + 7 * threadIdx.x;
    if (lane < 5) mine[0] = lanes_here();
    mine[1] = lanes_here();
    for (int round = 0; round < lane % 4; ++round) mine[2] += lanes_here();
    mine[3] = lanes_here();
    for (int round = 0; round < rounds; ++round) {
        mine[4] += lanes_here();
        if (lane % 8 == round) mine[5] += lanes_here();
        else if (lane % 8 == 7) mine[6] += __popcll(__ballot(lane >= 8));
    }
}

__global__ void block_sum(const int* x, int* sums, int count) {
    __shared__ int partial[32];
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    const int sum = wave_sum(item < count ? x[item] : 0);
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x < warpSize) {
        const int total = wave_sum(threadIdx.x < blockDim.x / warpSize ? partial[threadIdx.x] : 0);
        if (threadIdx.x == 0) sums[blockIdx.x] = total;
    }
}

__global__ void barrier_votes(int* out) {
    const int multiples = __syncthreads_count(threadIdx.x % 3 == 0);
    const int any = __syncthreads_or(threadIdx.x == 70), all = __syncthreads_and(threadIdx.x != 70);
    out[threadIdx.x] = multiples * 100 + !!any * 10 + !!all;
}

namespace staging {

template <class T> __global__ void reverse(T* x, int count) {
    extern __shared__ __align__(16) unsigned char bytes[];
    T* const staged = reinterpret_cast<T*>(bytes);
    x += blockIdx.x * count;
    for (int item = threadIdx.x; item < count; item += blockDim.x) staged[item] = x[item];
    __syncthreads();
    for (int item = threadIdx.x; item < count; item += blockDim.x) x[item] = staged[count - 1 - item];
}

}  // namespace staging

extern "C" __global__ void __launch_bounds__(256) coordinates(int* out) {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + hipBlockIdx_x;
    __syncthreads();
    const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * hipBlockDim_x + hipThreadIdx_x;
    const int item = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[item] += item + 1;
}

__global__ void tally(int* counts, float* total, unsigned long long* largest) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(counts, 1);
    atomicMin(counts + 1, -item);
    atomicXor(counts + 2, item);
    atomicAdd(total, 0.5f);
    atomicMax(largest, (unsigned long long)item << 32);
}

// Lanes go round the loop different numbers of times, with atomics in it.
__global__ void atomics_then_vote(int* counts, int* voters, int count) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    for (int item = threadIdx.x; item < count; item += blockDim.x)
        if (atomicAdd(counts + item % 3, 1) % 2) atomicAdd(&total, 1.0f);
    voters[threadIdx.x] = lanes_here();
}
