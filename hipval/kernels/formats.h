// Decoding and rounding for every kernel. The Python format table supplies the template arguments.
//
// On AMD, fp8 is decoded in software even where hardware could, because the one conversion instruction means
// FNUZ on some chips and OCP on others.
#pragma once

#include "platform.h"

namespace hipval {

enum class Specials { ieee, nan_on_top, nan_for_minus_zero, none };

template <int ExponentBits, int MantissaBits, int Bias, Specials Special> struct Format {
    static constexpr Specials specials = Special;
    static constexpr bool is_power_of_two = MantissaBits == 0;
    static constexpr int bits = ExponentBits + MantissaBits + !is_power_of_two;
    static constexpr Kind16 kind = ExponentBits == 8 ? Kind16::bf16 : Kind16::f16;  // If `bits` is 16.
    using Code = Choose<(bits > 16), u32, Choose<(bits > 8), u16, u8>>;

    // The value of the lowest `bits` bits of `code`, exactly.
    static HIPVAL_INLINE float decode(u32 code) {
        if constexpr (is_power_of_two) {
            // Code 0 is a subnormal. Code 255 would be an infinity, and its product with zero makes it a NaN.
            const float power = bit_cast<float>(larger((code & 0xFF) << 23, 1u << 22));
            return power * 0.0f + power;
        } else if constexpr (ExponentBits == 8) {
            return bit_cast<float>(code << (32 - bits));
        } else if constexpr (ExponentBits == 5 && Special == Specials::ieee && hardware::converts_f16) {
            return hardware::from_f16(u16(code << (16 - bits)));
        } else if constexpr (Special == Specials::nan_on_top && hardware::converts_e4m3) {
            return hardware::from_e4m3(u16(code));
        } else {
            // Put each field where float32 has it. One exact multiply then mends the bias, of subnormals too.
            const u32 fields =
                u32(i32(code << (32 - bits)) >> (8 - ExponentBits)) & (f32_sign | magnitude_field);
            const float value = bit_cast<float>(fields) * bit_cast<float>(u32(254 - Bias) << 23);
            if (Special == Specials::ieee && (fields & exponent_field) == exponent_field)
                return bit_cast<float>(fields | f32_infinity);
            if (Special == Specials::nan_on_top && (fields & magnitude_field) == magnitude_field)
                return bit_cast<float>(f32_nan);
            if (Special == Specials::nan_for_minus_zero && fields == f32_sign)
                return bit_cast<float>(f32_nan);
            return value;
        }
    }

    static HIPVAL_INLINE bool is_nan(u32 code) { return decode(code) != decode(code); }

    // The nearest code, with ties to even.
    static HIPVAL_INLINE Code encode(float value) {
        static_assert(Special == Specials::ieee, "only formats with an infinity can be rounded to");
        const u32 word = bit_cast<u32>(value);
        if constexpr (bits == 32) {
            return word;
        } else if constexpr (ExponentBits == 8) {
            return value != value ? nan_code : Code(drop_to_nearest_even(word));
        } else if constexpr (bits == 16 && hardware::converts_f16) {
            return hardware::to_f16(value);
        } else {
            constexpr u32 overflow = u32(127 + (1 << ExponentBits) - 1 - Bias) << 23;
            const u32 code = value != value ? nan_code : nearest_code(smaller(word & ~f32_sign, overflow));
            return Code((word & f32_sign) >> (32 - bits) | code);
        }
    }

    // The same for a format with fewer exponent bits than float32, from the bits of a magnitude in its range.
    static HIPVAL_INLINE u32 nearest_code(u32 magnitude) {
        constexpr u32 min_normal = u32(127 + 1 - Bias) << 23;
        const u32 binade = larger(magnitude & f32_infinity, min_normal);
        // A sum with the lever has its last bit where the format's is. Its own low bits mend the bias.
        constexpr u32 mask = (1 << (bits - 1)) - 1, mending = -(min_normal >> dropped_bits) & mask;
        const float lever = bit_cast<float>(binade) * ((1 + mending * 0x1p-23f) * (1 << dropped_bits));
        const u32 steps = bit_cast<u32>(bit_cast<float>(magnitude) + lever);
        return (steps + (binade >> dropped_bits)) & mask;
    }

    // The code of a value that the format holds, and that is not negative.
    static HIPVAL_INLINE Code code_of(float value) {
        return Code(bit_cast<u32>(value * bit_cast<float>(u32(Bias) << 23)) >> dropped_bits);
    }

    // Two 16-bit codes in a word.
    static HIPVAL_INLINE u32 encode_pair(float low, float high) {
        if constexpr (bits == 16 && hardware::converts_pairs) return hardware::to_pair<kind>(low, high);
        else return encode(low) | u32(encode(high)) << 16;
    }

private:
    static constexpr u32 f32_sign = 0x80000000, f32_infinity = 0x7F800000, f32_nan = 0x7FC00000;
    static constexpr int dropped_bits = 23 - MantissaBits;
    static constexpr u32 exponent_field = ((1u << ExponentBits) - 1) << 23;
    static constexpr u32 magnitude_field = exponent_field | ((1u << MantissaBits) - 1) << dropped_bits;
    static constexpr Code nan_code = Code(magnitude_field >> dropped_bits);

    static HIPVAL_INLINE u32 drop_to_nearest_even(u32 word) {
        return (word + (1u << (dropped_bits - 1)) - 1 + (word >> dropped_bits & 1)) >> dropped_bits;
    }
};

// float64 needs no decoding, and does not fit the arithmetic above.
template <> struct Format<11, 52, 1023, Specials::ieee> {
    static constexpr Specials specials = Specials::ieee;
    static constexpr bool is_power_of_two = false;
};

// Named here because atomic_add.h has to work without Python.
using F16 = Format<5, 10, 15, Specials::ieee>;
using BF16 = Format<8, 7, 127, Specials::ieee>;

}  // namespace hipval
