#include "process/threads/former_threads.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <span>

#include "base/immortal.hpp"
#include "platform/arch.hpp"
#include "process/threads/pids.hpp"

namespace process {
namespace {

// Global for the interposers that take a thread's id or its clock.
constinit std::span<const NewThreadId> new_thread_ids;

}  // namespace

void note_new_thread_ids(std::vector<NewThreadId> threads) {
  new_thread_ids = base::immortal<std::vector<NewThreadId>>() = std::move(threads);
}

pid_t present_thread_id(pid_t id) {
  const auto thread = std::ranges::find_if(
      new_thread_ids, [id](const NewThreadId& ids) { return ids.first == id || ids.before == id; });
  if (thread == new_thread_ids.end() || arch::system_call(SYS_tgkill, kernel_pid(), id, 0) == 0) return id;
  return thread->now;
}

std::chrono::nanoseconds earlier_processor_time_of(pid_t thread) {
  const auto found = std::ranges::find(new_thread_ids, thread, &NewThreadId::now);
  return found != new_thread_ids.end() ? found->earlier_processor_time : std::chrono::nanoseconds{};
}

}  // namespace process
