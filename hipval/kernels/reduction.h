// Reducing a formula's results as they are computed, as `formula/layout.py` plans it.
#pragma once

#include "formula.h"

namespace hipval {

enum class Reduction { sum, min, max };

// A team of a block's threads shares one part of one row's terms.
struct Teams {
    u64 terms, terms_of_part;
    // Powers of two: the members of a team, and the distance between their threads.
    u32 size, spacing;
};

// The first `TermRank` axes are reduced, and the last one counts the parts of a row.
// `work` gets a term's place, and a function to which it gives that term's values.
template <int TermRank, int Batch, Reduction... Kinds, class Operands, class Work>
HIPVAL_INLINE void reduce(const Operands& operands, const Teams& teams, Work work) {
    constexpr int outputs = sizeof...(Kinds), rank = sizeof(typename Operands::Place) / sizeof(u64);
    constexpr Reduction kinds[] = {Kinds...};
    const auto merged = [](Reduction kind, double a, double b) {
        return kind == Reduction::sum ? a + b : kind == Reduction::min ? least(b, a) : greatest(b, a);
    };
    const u32 group = threadIdx.x / teams.spacing, member = group & (teams.size - 1);
    const u32 team = group / teams.size * teams.spacing + (threadIdx.x & (teams.spacing - 1));
    const u64 item = operands.first + u64(blockIdx.x) * (formula_threads / teams.size) + team;
    typename Operands::Place at = {};
    operands.template locate<TermRank>(at, item);

    const double infinity = bit_cast<double>(0x7FFull << 52);
    double own[] = {(Kinds == Reduction::sum ? 0 : Kinds == Reduction::min ? infinity : -infinity)...};
    const u64 start = at.position[rank - 1] * teams.terms_of_part;
    const u32 count = item < operands.end ? u32(smaller(teams.terms_of_part, teams.terms - start)) : 0;
    u32 term = member;
    const auto take_term = [&] {
        operands.template locate<0, TermRank>(at, start + term);
        work(at, [&](int output, double value) { own[output] = merged(kinds[output], own[output], value); });
        term += teams.size;
    };
    // With no test between them, the loads of a batch overlap.
    if constexpr (Batch > 1)
#pragma unroll 1
        while (term + (Batch - 1) * teams.size < count)
#pragma unroll
            for (int turn = 0; turn < Batch; ++turn) take_term();
#pragma unroll 1
    while (term < count) take_term();

    __shared__ double offered[outputs][formula_threads];
    for (u32 half = teams.size / 2; half; half /= 2) {
        // Each thread offers once, so no slot is written after it may have been read.
        if (member >= half && member < 2 * half)
#pragma unroll
            for (int output = 0; output < outputs; ++output) offered[output][threadIdx.x] = own[output];
        __syncthreads();
        if (member < half)
#pragma unroll
            for (int output = 0; output < outputs; ++output)
                own[output] =
                    merged(kinds[output], own[output], offered[output][threadIdx.x + half * teams.spacing]);
    }
    if (member || item >= operands.end) return;
#pragma unroll
    for (int output = 0; output < outputs; ++output) operands.store(output, at, own[output]);
}

}  // namespace hipval
