// The function through which Python launches a kernel that was built for the host.
#pragma once

#include "language.h"

namespace hipval::host {

template <class... Rest> struct Arguments {
    template <auto kernel, class... Read> static __forceinline__ void call(const char*, Read... read) {
        kernel(read...);
    }
};

template <class Next, class... Rest> struct Arguments<Next, Rest...> {
    template <auto kernel, class... Read> static __forceinline__ void call(const char* bytes, Read... read) {
        alignas(Next) char next[sizeof(Next)];
        __builtin_memcpy(next, bytes, sizeof next);
        Arguments<Rest...>::template call<kernel>(bytes + sizeof next, read...,
                                                  *reinterpret_cast<Next*>(next));
    }
};

template <class... Parameters> Arguments<Parameters...> arguments_of(void (*)(Parameters...));

template <auto kernel>
__forceinline__ void run_thread(const Launch& launch, const dim3& block, const dim3& thread) {
    gridDim = launch.grid, blockDim = launch.block, blockIdx = block, threadIdx = thread;
    decltype(arguments_of(kernel))::template call<kernel>(launch.arguments);
}

}  // namespace hipval::host

#define HIPVAL_VISIBLE __attribute__((externally_visible, visibility("default")))

#define HIPVAL_EXPORT(...)                                                                                   \
    HIPVAL_END_OF_SOURCE                                                                                     \
    __attribute__((flatten)) static void hipval_thread(const hipval::host::Launch& hipval_launch,            \
                                                       const dim3& hipval_block, const dim3& hipval_index) { \
        hipval::host::run_thread<&__VA_ARGS__>(hipval_launch, hipval_block, hipval_index);                   \
    }                                                                                                        \
    extern "C" HIPVAL_VISIBLE void hipval_launch_kernel(hipval::host::Launch* hipval_launch) {               \
        hipval_run_grid(hipval_launch, hipval_thread);                                                       \
    }                                                                                                        \
    HIPVAL_VISIBLE HIPVAL_SIGNATURE(__VA_ARGS__)
