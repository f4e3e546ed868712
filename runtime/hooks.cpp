#include "runtime/hooks.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "process/threads/thread_state.hpp"

namespace runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<Hook> hooks;
  bool running = false;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void add_hook(const Hook& hook) {
  const std::lock_guard lock(registry().mutex);
  registry().hooks.push_back(hook);
}

bool remove_hook(const Hook& hook) {
  const std::lock_guard lock(registry().mutex);
  std::vector<Hook>& hooks = registry().hooks;
  const auto found = std::find(hooks.rbegin(), hooks.rend(), hook);
  if (found == hooks.rend()) return false;
  hooks.erase(std::next(found).base());
  return true;
}

// No other thread runs, so it needs no lock. It works on a copy, since a hook may add and remove hooks.
void run_hooks(ckpt_event event) noexcept {
  const std::vector<Hook>& registered = registry().hooks;
  std::vector<Hook> hooks = registered;
  if (event == CKPT_BEFORE_CHECKPOINT) std::ranges::reverse(hooks);
  registry().running = true;
  for (const Hook& hook : hooks) {
    if (hook.event != event || std::ranges::find(registered, hook) == registered.end()) continue;
    const process::ScopedWhere application(process::Where::Callback);
    hook.function(hook.argument);
  }
  registry().running = false;
}

bool in_hook() { return registry().running; }

}  // namespace runtime
