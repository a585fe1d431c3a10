// Choosing a block's scale and rounding its elements, to the same bits as `ops/quantize.py` does in NumPy.
#pragma once

#include "formats.h"

#ifdef HIPVAL_ON_HOST
#include <math.h>
#endif

namespace hipval {

enum class ScaleRule { floor, ceil, even, amax };

struct Grid {
    double eps, min_normal, max;
};

// The power of two at or below a magnitude, and the inverse of that.
HIPVAL_INLINE double binade(double value) { return bit_cast<double>(bit_cast<u64>(value) & 0x7FFull << 52); }
HIPVAL_INLINE double inverse_binade(double value) {
    return bit_cast<double>((0x7FEull << 52) - bit_cast<u64>(binade(value)));
}

// Magnitudes order as their bits do, with the infinity and then the NaNs on top.
HIPVAL_INLINE u32 magnitude_bits(float value) { return bit_cast<u32>(value) & 0x7FFFFFFF; }

// The quotient is exact, for all that does not round to zero anyway.
struct PowerOfTwo {
    float inverse;

    // The least scale, 2^-127, is a subnormal. Its exponent field, 0, is right all the same.
    HIPVAL_INLINE PowerOfTwo(float scale, double)
        : inverse(bit_cast<float>((0xFEu << 23) - (bit_cast<u32>(scale) & 0xFFu << 23))) {}

    HIPVAL_INLINE u32 quotient_bits(float magnitude) const { return bit_cast<u32>(magnitude * inverse); }
};

// Gives a float32 that rounds to 8 bits as the true quotient would, at a fraction of a division's cost.
template <bool HasGlobalScale> struct AnyDivisor {
    // `high + low` is the divisor times `boost`, a power of two that keeps every step clear of underflow.
    float boost, high, low, inverse;

    HIPVAL_INLINE AnyDivisor(float scale, double global_scale) {
        using Exact = Choose<HasGlobalScale, double, float>;
        const Exact divisor = HasGlobalScale ? Exact(scale * global_scale) : scale;
        boost = divisor < 0x1p-30f ? 0x1p127f : 0.25f;
        // Only a block of zeros can have a smaller one.
        high = larger(float(divisor * boost), 0x1p-100f);
        low = float(divisor * boost - high);
        inverse = rough_reciprocal(high);
    }

    HIPVAL_INLINE u32 quotient_bits(float magnitude) const {
        const float dividend = magnitude * boost;
        // The product is within 8 ulps, so this is a tie if the quotient is on or beside one.
        const u32 near = (bit_cast<u32>(dividend * inverse) + 16) & ~31u;
        // Then the remainder has the right sign, and is 0 or at least 2^-111. Its top five bits, as a signed
        // number of ulps, break a false tie and cannot reach another.
        float remainder = fmaf(-bit_cast<float>(near), high, dividend);
        if constexpr (HasGlobalScale) remainder = fmaf(-bit_cast<float>(near), low, remainder);
        return near + (bit_cast<i32>(remainder) >> 27);
    }
};

template <class Element, class Scale, ScaleRule Rule, bool HasGlobalScale> struct Scaling {
    using Divisor = Choose<Scale::is_power_of_two && !HasGlobalScale, PowerOfTwo, AnyDivisor<HasGlobalScale>>;

    typename Scale::Code* scales;
    // Set if a block is not finite, or needs too large a scale.
    u32* is_refused;
    double global_scale;
    Grid element, scale;

    // Stores a block's scale, and returns it. For a block of zeros it returns the least scale, and not 0.
    HIPVAL_INLINE float choose(i64 block, u32 largest_bits) const {
        const double given = bit_cast<float>(largest_bits);
        const double largest = HasGlobalScale ? given / global_scale : given;
        const double least = scale.min_normal * scale.eps, wanted = larger(ideal(largest), least);
        const double step = larger(binade(wanted), scale.min_normal) * scale.eps;
        const double steps = wanted * inverse_binade(step);
        if (largest_bits >= 0xFFu << 23 || rint(steps) * step > scale.max) *is_refused = 1;
        const double rounded = (Rule == ScaleRule::ceil ? ceil(steps) : rint(steps)) * step;
        const float chosen = float(smaller(rounded, scale.max));
        scales[block] = Scale::code_of(largest_bits || Scale::is_power_of_two ? chosen : 0);
        return chosen;
    }

    HIPVAL_INLINE Divisor divisor(float chosen) const { return {chosen, global_scale}; }

    // To nearest even, and saturated.
    HIPVAL_INLINE u32 code_of(float value, const Divisor& divisor) const {
        const u32 quotient = divisor.quotient_bits(absolute(value));
        const u32 code = Element::nearest_code(smaller(quotient, bit_cast<u32>(float(element.max))));
        if (Element::specials == Specials::nan_for_minus_zero && !code) return 0;
        return code | (bit_cast<u32>(value) >> (32 - Element::bits) & 1 << (Element::bits - 1));
    }

private:
    HIPVAL_INLINE double ideal(double largest) const {
        if constexpr (Rule == ScaleRule::ceil || Rule == ScaleRule::amax) return largest / element.max;
        const bool rounds_up = Rule == ScaleRule::even && largest >= binade(largest) * (2 - element.eps / 2);
        return binade(largest) * (rounds_up ? 2 : 1) * inverse_binade(element.max);
    }
};

}  // namespace hipval
