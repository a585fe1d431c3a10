// c = a @ b, for row-major matrices of any size. Launch it with 16 x 16 blocks that cover c.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

constexpr int tile = 16;

template <class T> __global__ void matmul(const T* a, const T* b, T* c, int rows, int columns, int depth) {
    __shared__ float a_tile[tile][tile], b_tile[tile][tile];
    const int x = threadIdx.x, y = threadIdx.y;
    const long long row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;

    float sum = 0;
    for (long long start = 0; start < depth; start += tile) {
        a_tile[y][x] = row < rows && start + x < depth ? float(a[row * depth + start + x]) : 0.0f;
        b_tile[y][x] =
            column < columns && start + y < depth ? float(b[(start + y) * columns + column]) : 0.0f;
        __syncthreads();
        for (int step = 0; step < tile; ++step) sum += a_tile[y][step] * b_tile[step][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = T(sum);
}
