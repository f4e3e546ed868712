#include "process/continuity/binding.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/arch.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

// Each is empty if it is unknown.
struct LaunchersCpus {
  cpu_set_t first{};
  cpu_set_t present{};
  // Of earlier restarts, each once. A run-time reads its CPUs early in the job's life, so the oldest stay.
  std::array<cpu_set_t, 32> between{};
};
// Global for the interposers that bind threads.
constinit LaunchersCpus launchers_cpus;

const cpu_set_t* give_first_cpus() { return &launchers_cpus.first; }

bool is_subset(const cpu_set_t& part, const cpu_set_t& whole) {
  cpu_set_t common;
  CPU_AND(&common, &part, &whole);
  return CPU_EQUAL(&common, &part);
}

// The oldest launch's that has all of `asked`.
const cpu_set_t* earlier_cpus_with(const cpu_set_t& asked) {
  if (is_subset(asked, launchers_cpus.first)) return &launchers_cpus.first;
  const auto* const found = std::ranges::find_if(
      launchers_cpus.between, [&](const cpu_set_t& cpus) { return is_subset(asked, cpus); });
  return found != launchers_cpus.between.end() ? found : nullptr;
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
  auto* const place = std::ranges::find_if(launchers_cpus.between, [](const cpu_set_t& cpus) {
    return CPU_COUNT(&cpus) == 0 || CPU_EQUAL(&cpus, &launchers_cpus.present);
  });
  if (place != launchers_cpus.between.end()) *place = launchers_cpus.present;
  CPU_ZERO(&launchers_cpus.present);
  arch::system_call(SYS_sched_getaffinity, 0, sizeof launchers_cpus.present, &launchers_cpus.present);
}

PresentCpus::PresentCpus(std::size_t size, const cpu_set_t* wanted) : size_(size), cpus_(wanted) {
  if (wanted == nullptr || where == Where::InsideMpi || CPU_COUNT(&launchers_cpus.present) == 0) return;
  cpu_set_t asked{};
  std::memcpy(&asked, wanted, std::min(size, sizeof asked));
  const cpu_set_t* const earlier =
      is_subset(asked, launchers_cpus.present) ? nullptr : earlier_cpus_with(asked);
  if (earlier == nullptr) return;
  for (int old = 0, now = -1; old < CPU_SETSIZE; ++old) {
    if (!CPU_ISSET(old, earlier)) continue;
    do {
      now = (now + 1) % CPU_SETSIZE;
    } while (!CPU_ISSET(now, &launchers_cpus.present));
    if (CPU_ISSET(old, &asked)) CPU_SET(now, &moved_);
  }
  size_ = sizeof moved_;
  cpus_ = &moved_;
}

}  // namespace process
