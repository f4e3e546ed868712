#include "process/files/caller.hpp"

#include <sys/syscall.h>

#include "process/files/state.hpp"

namespace process::files {
namespace {

// A signal handler may have interrupted malloc. It runs with its signal blocked.
bool may_park_here() {
  const bool may_be_in_handler = self.handlers_run > 0 && change_signal_mask(SIG_BLOCK, 0) != 0;
  return self.no_parking == 0 && !may_be_in_handler && ::syscall(SYS_getpid) == state_pid();
}

}  // namespace

bool is_usable() { return is_on() && !holds_state(); }

bool is_application() { return where != Where::InsideMpi && is_usable(); }

Owner present_owner() {
  switch (mode.load(std::memory_order_acquire)) {
    case Mode::NotStarted:
      return where == Where::InsideMpi ? Owner::Foreign : Owner::Constructor;
    case Mode::On:
      return where == Where::InsideMpi ? Owner::Foreign : Owner::Application;
    case Mode::Off:
      break;
  }
  return Owner::Unknown;
}

Unparkable::~Unparkable() {
  set_where(before_);
  if (pause_ == Pause::IfWanted && before_ == Where::Application &&
      parking_wanted.load(std::memory_order_relaxed) && may_park_here()) {
    const auto kept = keep_errno();
    safe_point();
  }
}

}  // namespace process::files
