#include "criu_bridge/lifeline.hpp"

#include <fcntl.h>

#include <csignal>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "criu_bridge/child.hpp"

namespace criu_bridge {

Lifeline::Lifeline(pid_t target) {
  base::ScopeExit untied([target] { ::kill(target, SIGKILL); });
  ends_ = make_pipe();
  for (const int end : {ends_[0].get(), ends_[1].get()}) {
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
