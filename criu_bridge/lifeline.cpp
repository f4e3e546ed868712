#include "criu_bridge/lifeline.hpp"

#include <fcntl.h>

#include <csignal>

#include "base/error.hpp"
#include "base/scope_exit.hpp"

namespace criu_bridge {

Lifeline::Lifeline(pid_t target) {
  base::ScopeExit untied([target] { ::kill(target, SIGKILL); });
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) base::fail_errno("cannot make a pipe");
  ends_ = {base::ScopedFd(ends[0]), base::ScopedFd(ends[1])};
  for (const int end : ends) {
    if (::fcntl(end, F_SETOWN, target) != 0) {
      if (errno == ESRCH) break;  // it has ended already
      base::fail_errno("cannot watch over process {}", target);
    }
    if (::fcntl(end, F_SETSIG, SIGKILL) != 0 || ::fcntl(end, F_SETFL, O_ASYNC) != 0) {
      base::fail_errno("cannot watch over process {}", target);
    }
  }
  untied.dismiss();
}

}  // namespace criu_bridge
