// hiprtc has this type built in from ROCm 6 on, and then defines the real header's guard.
#ifndef _HIP_BFLOAT16_H_
#define _HIP_BFLOAT16_H_

#include "../../half.h"

using hip_bfloat16 = hipval::Half<hipval::BF16, struct RocblasTag>;
#endif
