#include "process/threads/offspring.hpp"

#include <atomic>
#include <cerrno>

#include "process/threads/pids.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

// Global for the interposers of fork and its kin.
constinit std::atomic<void (*)()> preparation{nullptr};

}  // namespace

void before_next_child(void (*prepare)()) { preparation = prepare; }

void before_child() {
  if (preparation == nullptr || where == Where::InsideMpi || !is_own_process()) return;
  const ScopedWhere ours(Where::InsideMpi);
  const int saved_errno = errno;
  if (void (*const prepare)() = preparation.exchange(nullptr)) prepare();
  errno = saved_errno;
}

}  // namespace process
