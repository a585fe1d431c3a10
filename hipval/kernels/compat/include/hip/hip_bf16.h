// ROCm's own header where the installation has one, and otherwise a stand-in.
#pragma once

#ifdef HIPVAL_ON_AMD
#if __has_include_next(<hip/hip_bf16.h>)
#define HIPVAL_HAS_REAL_BF16_HEADER
#endif
#endif

#ifdef HIPVAL_HAS_REAL_BF16_HEADER
#include_next <hip/hip_bf16.h>

namespace hipval {
HIPVAL_KIND(::__hip_bfloat16, 'B')
}
#else
#include "../../half.h"

using __hip_bfloat16 = hipval::Half<hipval::BF16>;
using __hip_bfloat16_raw = hipval::RawHalf;
using __hip_bfloat162 = hipval::Half2<hipval::BF16>;
HIPVAL_CONVERSIONS(bfloat16, __hip_bfloat16, __hip_bfloat162)
#endif
