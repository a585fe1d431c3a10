// Turns a kernel's crash into a call, so that it ends the launch instead of the Python process.
#pragma once

#include <pthread.h>
#include <signal.h>

namespace hipval::host {

// While one exists, a fault on its thread calls `report`, which must not return.
class FaultTrap {
public:
    using Report = void (*)(int signal, const void* address);

    explicit FaultTrap(Report report) {
        // The handler needs a stack of its own, as the fault may be a stack overflow.
        const stack_t own = {stack, 0, sizeof stack};
        sigaltstack(&own, &previous_stack);
        this_thread_report = report;
        pthread_mutex_lock(&lock);
        if (traps++ == 0) {
            struct sigaction action = {};
            action.sa_sigaction = handle;
            action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
            for (const int signal : signals) sigaction(signal, &action, &previous[signal]);
        }
        pthread_mutex_unlock(&lock);
    }

    ~FaultTrap() {
        pthread_mutex_lock(&lock);
        if (--traps == 0)
            for (const int signal : signals) sigaction(signal, &previous[signal], nullptr);
        pthread_mutex_unlock(&lock);
        this_thread_report = nullptr;
        sigaltstack(&previous_stack, nullptr);
    }

private:
    static void handle(int signal, siginfo_t* info, void*) {
        if (this_thread_report) this_thread_report(signal, info->si_addr);
        // Someone else's fault. It happens again on return, and goes to their handler.
        sigaction(signal, &previous[signal], nullptr);
    }

    static constexpr int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    static inline pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static inline int traps = 0;
    static inline struct sigaction previous[NSIG];
    static inline thread_local Report this_thread_report = nullptr;
    stack_t previous_stack;
    char stack[64 << 10];
};

}  // namespace hipval::host
