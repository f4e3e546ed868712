#include "base/signal_text.hpp"

#include <array>
#include <csignal>

namespace base {

// sigabbrev_np needs glibc 2.32.
std::string signal_text(int signal) {
  constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                              "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                              "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                              "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(SIGHUP == 1 && SIGUSR1 == 10 && SIGSYS == kNames.size());
  if (signal < SIGHUP || signal > SIGSYS) return "signal " + std::to_string(signal);
  return std::string("SIG") + kNames[signal - 1];
}

}  // namespace base
