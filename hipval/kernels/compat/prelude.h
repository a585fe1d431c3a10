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

#ifndef hipThreadIdx_x
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#endif
#endif

// Ends the translation unit. It instantiates the kernel, and records its signature.
#define HIPVAL_SIGNATURE(...) auto hipval_signature = hipval::Signature<decltype(&__VA_ARGS__)>::record();
#ifdef HIPVAL_ON_HOST
#include "../host/entry.h"
#else
#define HIPVAL_EXPORT(...) __device__ HIPVAL_SIGNATURE(__VA_ARGS__)
#endif
