// Comes before every kernel that hipval compiles, and gives it the HIP language on any device.
#pragma once

#include "../platform.h"
#include "signature.h"

// hipval's own kernels define this: they need nothing below, and compile in half the time without it.
#ifndef HIPVAL_LEAN
#ifdef HIPVAL_ON_HOST
#include "../host/library.h"
#else
#include "standard_library.h"
#endif
#ifndef HIPVAL_ON_AMD
#include "hip_extensions.h"
#endif
#endif

#ifdef HIPVAL_ON_HOST
#define HIPVAL_EXPORT(...)                                                                                     \
    __attribute__((flatten)) static void hipval_thread(const hipval::host::Launch& hipval_launch,              \
                                                       const dim3& hipval_block, const dim3& hipval_index) {   \
        hipval::host::run_thread<&__VA_ARGS__>(hipval_launch, hipval_block, hipval_index);                     \
    }                                                                                                          \
    extern "C" __attribute__((visibility("default"))) void hipval_launch_kernel(hipval::host::Launch* hipval_launch) { \
        hipval_run_grid(hipval_launch, hipval_thread);                                                         \
    }                                                                                                          \
    __attribute__((visibility("default"))) auto hipval_signature = hipval::Signature<decltype(&__VA_ARGS__)>::record();
#else
#define HIPVAL_EXPORT(...) __device__ auto hipval_signature = hipval::Signature<decltype(&__VA_ARGS__)>::record();
#endif
