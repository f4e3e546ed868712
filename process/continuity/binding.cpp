#include "process/continuity/binding.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "platform/arch.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

// Each is empty if it is unknown.
struct LaunchersCpus {
  cpu_set_t first{};
  cpu_set_t present{};
};
// Global for the interposers that bind threads.
constinit LaunchersCpus launchers_cpus;

const cpu_set_t* give_first_cpus() { return &launchers_cpus.first; }

bool is_subset(const cpu_set_t& part, const cpu_set_t& whole) {
  cpu_set_t common;
  CPU_AND(&common, &part, &whole);
  return CPU_EQUAL(&common, &part);
}

}  // namespace

// The loader calls the resolver of an indirect function while it relocates, before any library's constructor.
extern "C" decltype(&give_first_cpus) ckpt_read_first_cpus() {
  arch::system_call(SYS_sched_getaffinity, 0, sizeof launchers_cpus.first, &launchers_cpus.first);
  return give_first_cpus;
}
static const cpu_set_t* cpus_at_launch() __attribute__((ifunc("ckpt_read_first_cpus")));

void restore_launchers_binding() {
  arch::system_call(SYS_sched_setaffinity, 0, sizeof(cpu_set_t), cpus_at_launch());
}

void note_new_binding() {
  CPU_ZERO(&launchers_cpus.present);
  arch::system_call(SYS_sched_getaffinity, 0, sizeof launchers_cpus.present, &launchers_cpus.present);
}

PresentCpus::PresentCpus(std::size_t size, const cpu_set_t* wanted) : size_(size), cpus_(wanted) {
  if (wanted == nullptr || where == Where::InsideMpi || CPU_COUNT(&launchers_cpus.present) == 0) return;
  cpu_set_t asked{};
  std::memcpy(&asked, wanted, std::min(size, sizeof asked));
  if (is_subset(asked, launchers_cpus.present) || !is_subset(asked, *cpus_at_launch())) return;
  for (int old = 0, now = -1; old < CPU_SETSIZE; ++old) {
    if (!CPU_ISSET(old, &launchers_cpus.first)) continue;
    do {
      now = (now + 1) % CPU_SETSIZE;
    } while (!CPU_ISSET(now, &launchers_cpus.present));
    if (CPU_ISSET(old, &asked)) CPU_SET(now, &moved_);
  }
  size_ = sizeof moved_;
  cpus_ = &moved_;
}

}  // namespace process
