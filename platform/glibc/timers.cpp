#include "platform/glibc/timers.hpp"

#include "platform/glibc/loader.hpp"
#include "platform/glibc/symbols.hpp"

namespace platform::glibc {

// A timer_t is the kernel's id or, if negative, half the address of a record that begins with it. Before
// glibc 2.33 it is always the address of a record, which has the id in second place.
int kernel_id_of(timer_t timer) {
  constexpr int kFirstWithPlainIds = 233;
  if (release() < kFirstWithPlainIds) return static_cast<const int*>(timer)[1];
  const auto word = reinterpret_cast<std::uintptr_t>(timer);
  return static_cast<std::intptr_t>(word) >= 0 ? static_cast<int>(word)
                                               : *reinterpret_cast<const int*>(word << 1);
}

TimerHelperSearch::TimerHelperSearch() {
  const std::optional<Library> libc = library_at(find_own("timer_create"));  // or librt
  if (!libc) return;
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
