// Block-scale quantization to 8 bits or fewer.
//
// Where a team of threads can hold a whole block, `quantize_blocks` does everything and reads the array once.
// Otherwise `find_maxima`, `choose_scales` and `quantize_elements` run in turn.
#include "blockwise.h"
#include "scaling.h"

namespace hipval {

constexpr int quantize_threads = 256;

template <class Input, int Width, class Rule, class Runs, class Codes>
HIPVAL_INLINE void quantize_run(const Codes& inputs, u8* out, const Rule& rule, const Runs& runs,
                                const typename Runs::Item& item, const float (&scales)[Runs::scales]) {
    Gathered<Runs::length> run;
#pragma unroll
    for (int element = 0; element < Runs::length; ++element)
        run.codes[element] =
            rule.code_of(Input::decode(inputs.code(element)), rule.divisor(scales[element % Runs::scales]));
    runs.template store<Width>(out, item, run);
}

// The runs of one block follow each other in the walk. Threads with no run of their own repeat another's.
template <class Input, int Width, int Team, int Turns, class Rule, class Runs>
__global__ void __launch_bounds__(quantize_threads)
    quantize_blocks(const u8* __restrict__ x, u8* __restrict__ out, Rule rule, Runs runs, i64 blocks,
                    u32 runs_of_block) {
    using Index = typename Runs::Number;
    constexpr u32 teams = quantize_threads / Team;
    const u32 team = threadIdx.x / Team, member = threadIdx.x % Team;
    for (Index first = Index(blockIdx.x) * teams; first < Index(blocks); first += gridDim.x * teams) {
        const Index first_run = smaller(first + team, Index(blocks) - 1) * runs_of_block;
        typename Runs::Item items[Turns];
        Run<Input::bits, Runs::length> inputs[Turns];
        u32 largest = 0;
#pragma unroll
        for (int turn = 0; turn < Turns; ++turn) {
            items[turn] = runs.locate(first_run + smaller(member + turn * Team, runs_of_block - 1));
            inputs[turn] = runs.template load<Input::bits>(x, 0, items[turn]);
#pragma unroll
            for (int element = 0; element < Runs::length; ++element)
                largest = larger(largest, magnitude_bits(Input::decode(inputs[turn].code(element))));
        }
        if constexpr (Team > 1) {
            __shared__ u32 maxima[teams];
            if (member == 0) maxima[team] = 0;
            __syncthreads();
            atomicMax(maxima + team, largest);
            __syncthreads();
            largest = maxima[team];
            __syncthreads();
        }
        const float scale = rule.choose(items[0].start.side, largest);
#pragma unroll
        for (int turn = 0; turn < Turns; ++turn)
            quantize_run<Input, Width>(inputs[turn], out, rule, runs, items[turn], {scale});
    }
}

template <class Runs, class Work> HIPVAL_INLINE void for_each_run(const Runs& runs, u32 block, Work work) {
    using Index = typename Runs::Number;
    for (Index item = Index(block) * quantize_threads + threadIdx.x; item < runs.starts.count;
         item += gridDim.x * quantize_threads)
        work(runs.locate(item));
}

template <class Input, class Runs> __global__ void __launch_bounds__(quantize_threads)
    find_maxima(const u8* __restrict__ x, u32* maxima, Runs runs) {
    // Few runs raise their block's maximum, and looking first keeps the others from queuing.
    const auto offer = [](u32* maximum, u32 bits) {
        if (bits > *static_cast<volatile u32*>(maximum)) atomicMax(maximum, bits);
    };
    // In order, a tall block's rows would all look at once. Multiplying by a prime shuffles them.
    for_each_run(runs, blockIdx.x * 2654435761ull % gridDim.x, [&](const typename Runs::Item& item) {
        const auto codes = runs.template load<Input::bits>(x, 0, item);
        u32* maximum = runs.scale_of(maxima, item, 0);
        u32 largest = 0;
#pragma unroll
        for (int element = 0; element < Runs::length; ++element) {
            if (u32* const next = runs.scale_of(maxima, item, element); next != maximum)
                offer(maximum, largest), maximum = next, largest = 0;
            largest = larger(largest, magnitude_bits(Input::decode(codes.code(element))));
        }
        offer(maximum, largest);
    });
}

// Replaces each maximum with its scale.
template <class Rule> __global__ void __launch_bounds__(quantize_threads)
    choose_scales(u32* maxima, i64 count, Rule rule) {
    for (i64 block = i64(blockIdx.x) * quantize_threads + threadIdx.x; block < count;
         block += gridDim.x * quantize_threads)
        maxima[block] = bit_cast<u32>(rule.choose(block, maxima[block]));
}

template <class Input, int Width, class Rule, class Runs> __global__ void __launch_bounds__(quantize_threads)
    quantize_elements(const u8* __restrict__ x, const float* __restrict__ scales, u8* __restrict__ out,
                      Rule rule, Runs runs) {
    for_each_run(runs, blockIdx.x, [&](const typename Runs::Item& item) {
        float own[Runs::scales];
#pragma unroll
        for (int element = 0; element < Runs::scales; ++element)
            own[element] = *runs.scale_of(scales, item, element);
        quantize_run<Input, Width>(runs.template load<Input::bits>(x, 0, item), out, rule, runs, item, own);
    });
}

}  // namespace hipval
