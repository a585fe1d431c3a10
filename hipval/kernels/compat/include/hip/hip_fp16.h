// hiprtc has these types built in, and cannot compile the real header.
#pragma once

#ifndef HIPVAL_ON_AMD
#include "../../half.h"

using __half = hipval::Half<hipval::F16>;
using __half2 = hipval::Half2<hipval::F16>;
using __half_raw = hipval::RawHalf;
using half = __half;
using half2 = __half2;
HIPVAL_CONVERSIONS(half, __half, __half2)
#endif
