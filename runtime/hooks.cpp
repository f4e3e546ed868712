#include "runtime/hooks.hpp"

#include <algorithm>

#include "process/threads/thread_state.hpp"

namespace runtime {

void Hooks::add(const Hook& hook) {
  const std::lock_guard lock(mutex_);
  hooks_.push_back(hook);
}

bool Hooks::remove(const Hook& hook) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find(hooks_.rbegin(), hooks_.rend(), hook);
  if (found == hooks_.rend()) return false;
  hooks_.erase(std::next(found).base());
  return true;
}

// No other thread runs, so it needs no lock. It works on a copy, since a hook may add and remove hooks.
void Hooks::run(ckpt_event event) noexcept {
  std::vector<Hook> due = hooks_;
  if (event == CKPT_BEFORE_CHECKPOINT) std::ranges::reverse(due);
  running_ = true;
  for (const Hook& hook : due) {
    if (hook.event != event || std::ranges::find(hooks_, hook) == hooks_.end()) continue;
    const process::ScopedWhere application(process::Where::Callback);
    hook.function(hook.argument);
  }
  running_ = false;
}

}  // namespace runtime
