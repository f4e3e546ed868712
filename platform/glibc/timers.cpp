#include "platform/glibc/timers.hpp"

#include "platform/glibc/loader.hpp"

namespace platform::glibc {

TimerHelperSearch::TimerHelperSearch() {
  const std::vector<Library> all = loaded_libraries();
  const Library* const libc = find_libc(all);
  if (libc == nullptr) return;
  for (const Segment& segment : libc->segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    variables_ = {reinterpret_cast<pid_t*>(libc->range_of(segment).start), segment.p_memsz / sizeof(pid_t)};
    break;
  }
  before_.assign(variables_.begin(), variables_.end());
}

pid_t* TimerHelperSearch::variable_holding(pid_t helper) const {
  for (std::size_t i = variables_.size(); i-- > 0;) {
    if (before_[i] == 0 && variables_[i] == helper) return &variables_[i];
  }
  return nullptr;
}

}  // namespace platform::glibc
