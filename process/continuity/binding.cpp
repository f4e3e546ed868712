#include "process/continuity/binding.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "platform/arch.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

// Empty if unknown.
constinit cpu_set_t first_cpus{};
constinit cpu_set_t present_cpus{};

const cpu_set_t* give_first_cpus() { return &first_cpus; }

bool is_subset(const cpu_set_t& part, const cpu_set_t& whole) {
  cpu_set_t common;
  CPU_AND(&common, &part, &whole);
  return CPU_EQUAL(&common, &part);
}

}  // namespace

// The loader calls the resolver of an indirect function while it relocates, before any library's constructor.
extern "C" decltype(&give_first_cpus) ckpt_read_first_cpus() {
  arch::system_call(SYS_sched_getaffinity, 0, sizeof first_cpus, &first_cpus);
  return give_first_cpus;
}
static const cpu_set_t* cpus_at_launch() __attribute__((ifunc("ckpt_read_first_cpus")));

void restore_launchers_binding() {
  arch::system_call(SYS_sched_setaffinity, 0, sizeof(cpu_set_t), cpus_at_launch());
}

void note_new_binding() {
  CPU_ZERO(&present_cpus);
  arch::system_call(SYS_sched_getaffinity, 0, sizeof present_cpus, &present_cpus);
}

PresentCpus::PresentCpus(std::size_t size, const cpu_set_t* wanted) : size_(size), cpus_(wanted) {
  if (wanted == nullptr || where == Where::InsideMpi || CPU_COUNT(&present_cpus) == 0) return;
  cpu_set_t asked{};
  std::memcpy(&asked, wanted, std::min(size, sizeof asked));
  if (is_subset(asked, present_cpus) || !is_subset(asked, *cpus_at_launch())) return;
  for (int old = 0, now = -1; old < CPU_SETSIZE; ++old) {
    if (!CPU_ISSET(old, &first_cpus)) continue;
    do {
      now = (now + 1) % CPU_SETSIZE;
    } while (!CPU_ISSET(now, &present_cpus));
    if (CPU_ISSET(old, &asked)) CPU_SET(now, &moved_);
  }
  size_ = sizeof moved_;
  cpus_ = &moved_;
}

}  // namespace process
