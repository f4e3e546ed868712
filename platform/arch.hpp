// All that the split process needs to know about the processor. Each one has a folder in arch/.
// Everything here is async-signal-safe.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include "platform/arch/x86_64/constants.hpp"
#include "platform/arch/x86_64/vfork.hpp"
#endif

namespace arch {

constexpr std::uintptr_t page_down(std::uintptr_t address) { return address & ~(kPageSize - 1); }
constexpr std::uintptr_t page_up(std::uintptr_t address) { return page_down(address + kPageSize - 1); }

// A system call that passes through no code of libc's and leaves errno alone. Returns -errno on failure.
long raw_system_call(long number, long a, long b, long c, long d, long e, long f);

template <class A = long, class B = long, class C = long, class D = long, class E = long, class F = long>
long system_call(long number, A a = 0, B b = 0, C c = 0, D d = 0, E e = 0, F f = 0) {
  return raw_system_call(number, (long)a, (long)b, (long)c, (long)d, (long)e, (long)f);
}

std::uintptr_t instruction_pointer(const ucontext_t& context);
std::uintptr_t stack_pointer(const ucontext_t& context);
// The highest address at which another stack may begin without harm to the frame that saved `context`.
void* free_stack_below(const ucontext_t& context);

struct SystemCallState {
  enum Kind { None, WillRestart, Interrupted, Completed } kind = None;
  long number = -1;  // known only if it will restart
  long second_argument = 0;
};
// What a signal found the thread doing. The instruction pointer must lie in readable code.
SystemCallState system_call_state(const ucontext_t& context);

// Whether the function that was interrupted has put nothing on the stack. `caller_stack` is its caller's
// stack pointer.
bool is_frameless(const ucontext_t& context, std::uintptr_t caller_stack);

// Makes the frame that returns to `caller_stack` call `on_return` first. One trap may be set on each thread.
// `on_return` gives the address at which to go on, which this function returns.
using ReturnTrap = std::uintptr_t (*)();
std::uintptr_t trap_return(std::uintptr_t caller_stack, ReturnTrap on_return);

// The loader tells who calls dlopen by its return address. Returns function(a, b), called so that
// it seems to come from the code at [code, code + size).
void* call_as_if_from(const void* code, std::size_t size, void* function, const void* a, std::uintptr_t b);

// The address of a stub that notes that it was called, and then jumps to `function`.
inline constexpr std::size_t kCallStubs = 1024;
std::uintptr_t call_stub(std::size_t number, std::uintptr_t function);
bool stub_was_called(std::size_t number);

// Registers that the kernel lends only on request: the process's permissions, and, in a restored one, asking
// for them again. A thread must also have used them before it can return from a signal that saved them.
std::uint64_t register_permissions();
void regain_registers(std::uint64_t permissions);

using SignalHandler = void (*)(int, siginfo_t*, void*);
// For signals that glibc's sigaction rejects. The handler runs with all signals blocked. Returns the one
// before.
SignalHandler install_raw_handler(int signal, SignalHandler handler);

enum class Relocation { Relative, Absolute, Copy, Binding, WideBinding, Other };
// A binding is an entry of the global offset table, or any other word that only the loader writes.
Relocation relocation_kind(std::uint32_t type);

// As fesetenv(FE_DFL_ENV), for which every child program would have to load libm.
void reset_floating_point();

}  // namespace arch
