#include "platform/exit.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdint>

#include "platform/arch.hpp"

namespace platform {

void end_like(int status) {
  constexpr int kExitBySignal = 128;
  const int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (number != 0) {
    const rlimit no_core{0, 0};  // it would take the place of the other's
    const std::array<std::uint64_t, 4> by_default{};
    const std::uint64_t mask = std::uint64_t{1} << (number - 1);
    arch::system_call(SYS_setrlimit, RLIMIT_CORE, &no_core);
    arch::system_call(SYS_rt_sigaction, number, &by_default, nullptr, sizeof mask);
    arch::system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, nullptr, sizeof mask);
    arch::system_call(SYS_tkill, arch::system_call(SYS_gettid), number);
  }
  arch::system_call(SYS_exit_group, number != 0 ? kExitBySignal + number : WEXITSTATUS(status));
  __builtin_unreachable();
}

}  // namespace platform
