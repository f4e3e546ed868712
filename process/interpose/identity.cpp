// Interposers that hide a restart from what the application knows of itself: its pid, its clocks and its
// signal handlers. Signal handlers call these, so they are async-signal-safe.
#include "process/continuity/identity.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/times.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "platform/arch.hpp"
#include "process/continuity/binding.hpp"
#include "process/continuity/clocks.hpp"
#include "process/interpose/interpose.hpp"
#include "process/threads/signals.hpp"
#include "process/threads/thread_state.hpp"

namespace {

using arch::system_call;
using process::Nanoseconds;

// MPI and our own code deal with other processes, and need the kernel's ids.
bool for_application() { return process::where != process::Where::InsideMpi; }

pid_t shown(long kernel) {
  const auto pid = static_cast<pid_t>(kernel);
  return for_application() ? process::to_application_pid(pid) : pid;
}

pid_t meant(long given) {
  const auto pid = static_cast<pid_t>(given);
  return for_application() ? process::to_kernel_pid(pid) : pid;
}

pid_t meant_thread(long given) {
  const auto id = static_cast<pid_t>(given);
  return for_application() ? process::to_kernel_thread_id(id) : id;
}

long with_errno(long result) {
  constexpr long kHighestErrno = 4095;
  if (result >= 0 || result < -kHighestErrno) return result;
  errno = static_cast<int>(-result);
  return -1;
}

sighandler_t install_handler(int signal, sighandler_t handler, int flags) {
  struct sigaction action {};
  struct sigaction before {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  if (handler == SIG_ERR) {
    errno = EINVAL;
    return SIG_ERR;
  }
  return process::change_signal_action(signal, &action, &before) == 0 ? before.sa_handler : SIG_ERR;
}

void add(timeval& time, Nanoseconds span) {
  const timespec sum = process::to_timespec(process::to_duration({time.tv_sec, time.tv_usec * 1000}) + span);
  time = {sum.tv_sec, sum.tv_nsec / 1000};
}

clock_t to_ticks(Nanoseconds span) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(span).count() * ::sysconf(_SC_CLK_TCK) / 1000;
}

}  // namespace

CKPT_EXPORT pid_t getpid() noexcept { return shown(system_call(SYS_getpid)); }
CKPT_EXPORT pid_t getppid() noexcept { return shown(system_call(SYS_getppid)); }
CKPT_EXPORT pid_t gettid() noexcept { return shown(system_call(SYS_gettid)); }

CKPT_EXPORT int kill(pid_t pid, int signal) noexcept {
  // A restart may have split the group. The caller's own part comes last, since it may not survive.
  const criu_bridge::Renumbering* const numbers = for_application() ? process::renumbering() : nullptr;
  if (numbers == nullptr || pid > 0 || pid == -1)
    return static_cast<int>(with_errno(system_call(SYS_kill, meant(pid), signal)));
  const auto own = static_cast<pid_t>(system_call(SYS_getpgid, 0));
  const pid_t group = pid == 0 ? process::to_application_group(own) : -pid;
  const pid_t last = group == process::to_application_group(own) ? -own : meant(pid);
  bool has_reached_any = false;
  for (const criu_bridge::Renumbering::Pair& part : numbers->groups) {
    if (part.shown == group && -part.kernel != last)
      has_reached_any |= system_call(SYS_kill, -part.kernel, signal) == 0;
  }
  const long result = system_call(SYS_kill, last, signal);
  return has_reached_any ? 0 : static_cast<int>(with_errno(result));
}

CKPT_EXPORT int killpg(pid_t group, int signal) noexcept {
  return group >= 0 ? kill(-group, signal) : static_cast<int>(with_errno(-EINVAL));
}

CKPT_EXPORT int tgkill(pid_t pid, pid_t tid, int signal) {
  return static_cast<int>(with_errno(system_call(SYS_tgkill, meant(pid), meant_thread(tid), signal)));
}

CKPT_EXPORT int sigqueue(pid_t pid, int signal, const sigval value) noexcept {
  return CKPT_NEXT(sigqueue)(meant(pid), signal, value);
}

CKPT_EXPORT int sched_getaffinity(pid_t pid, std::size_t size, cpu_set_t* cpus) noexcept {
  return CKPT_NEXT(sched_getaffinity)(meant_thread(pid), size, cpus);
}

CKPT_EXPORT int sched_setaffinity(pid_t pid, std::size_t size, const cpu_set_t* cpus) noexcept {
  const process::PresentCpus present(size, cpus);
  return CKPT_NEXT(sched_setaffinity)(meant_thread(pid), present.size(), present.get());
}

CKPT_EXPORT int pthread_setaffinity_np(pthread_t thread, std::size_t size, const cpu_set_t* cpus) noexcept {
  const process::PresentCpus present(size, cpus);
  return CKPT_NEXT(pthread_setaffinity_np)(thread, present.size(), present.get());
}

CKPT_EXPORT int pthread_attr_setaffinity_np(pthread_attr_t* attributes, std::size_t size,
                                            const cpu_set_t* cpus) noexcept {
  const process::PresentCpus present(size, cpus);
  return CKPT_NEXT(pthread_attr_setaffinity_np)(attributes, present.size(), present.get());
}

CKPT_EXPORT int sched_getscheduler(pid_t pid) noexcept {
  return CKPT_NEXT(sched_getscheduler)(meant_thread(pid));
}

CKPT_EXPORT int sched_setscheduler(pid_t pid, int policy, const sched_param* parameters) noexcept {
  return CKPT_NEXT(sched_setscheduler)(meant_thread(pid), policy, parameters);
}

CKPT_EXPORT int sched_getparam(pid_t pid, sched_param* parameters) noexcept {
  return CKPT_NEXT(sched_getparam)(meant_thread(pid), parameters);
}

CKPT_EXPORT int sched_setparam(pid_t pid, const sched_param* parameters) noexcept {
  return CKPT_NEXT(sched_setparam)(meant_thread(pid), parameters);
}

CKPT_EXPORT int prlimit(pid_t pid, __rlimit_resource resource, const rlimit* limit, rlimit* before) noexcept {
  return CKPT_NEXT(prlimit)(meant(pid), resource, limit, before);
}

CKPT_EXPORT int prlimit64(pid_t pid, __rlimit_resource resource, const rlimit64* limit,
                          rlimit64* before) noexcept {
  return CKPT_NEXT(prlimit64)(meant(pid), resource, limit, before);
}

// A clock that holds the pid would not outlive a restart.
CKPT_EXPORT int clock_getcpuclockid(pid_t pid, clockid_t* clock) noexcept {
  if (pid != 0 && meant(pid) != process::kernel_pid())
    return CKPT_NEXT(clock_getcpuclockid)(meant(pid), clock);
  *clock = CLOCK_PROCESS_CPUTIME_ID;
  return 0;
}

CKPT_EXPORT pid_t getpgid(pid_t pid) noexcept {
  const auto group = static_cast<pid_t>(with_errno(system_call(SYS_getpgid, meant(pid))));
  return for_application() ? process::to_application_group(group) : group;
}

CKPT_EXPORT pid_t getpgrp() noexcept { return getpgid(0); }

CKPT_EXPORT int setpgid(pid_t pid, pid_t group) noexcept {
  return static_cast<int>(
      with_errno(system_call(SYS_setpgid, meant(pid), group > 0 ? -meant(-group) : group)));
}

CKPT_EXPORT pid_t getsid(pid_t pid) noexcept {
  const auto session = static_cast<pid_t>(with_errno(system_call(SYS_getsid, meant(pid))));
  return for_application() ? process::to_application_session(session) : session;
}

CKPT_EXPORT pid_t setsid() noexcept { return shown(with_errno(system_call(SYS_setsid))); }

CKPT_EXPORT int getpriority(__priority_which_t which, id_t who) noexcept {
  return CKPT_NEXT(getpriority)(which, which == PRIO_PROCESS ? meant_thread(who) : who);
}

CKPT_EXPORT int setpriority(__priority_which_t which, id_t who, int priority) noexcept {
  return CKPT_NEXT(setpriority)(which, which == PRIO_PROCESS ? meant_thread(who) : who, priority);
}

CKPT_EXPORT int sigaction(int signal, const struct sigaction* action, struct sigaction* before) noexcept {
  return process::change_signal_action(signal, action, before);
}

CKPT_EXPORT sighandler_t signal(int signal, sighandler_t handler) noexcept {
  return install_handler(signal, handler, SA_RESTART);
}

// What signal() is in a program compiled for strict ISO C.
CKPT_EXPORT sighandler_t __sysv_signal(int signal, sighandler_t handler) noexcept {
  return install_handler(signal, handler, SA_RESETHAND | SA_NODEFER);
}

CKPT_EXPORT int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const process::NoParking between_reading_and_offset;
  if (clock < 0) clock = process::present_clock(clock);
  const int result = CKPT_NEXT(clock_gettime)(clock, time);
  const Nanoseconds offset = process::clock_offset(clock);
  if (result == 0 && offset != Nanoseconds{})
    *time = process::to_timespec(process::to_duration(*time) + offset);
  return result;
}

CKPT_EXPORT clock_t clock() noexcept {
  timespec used{};
  if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0) return -1;
  return process::to_duration(used) / std::chrono::microseconds(1);
}

CKPT_EXPORT int getrusage(__rusage_who_t who, rusage* usage) noexcept {
  const process::NoParking between_reading_and_offset;
  const int result = CKPT_NEXT(getrusage)(who, usage);
  if (result == 0 && who != RUSAGE_CHILDREN) {
    const process::ProcessorTime earlier =
        who == RUSAGE_SELF ? process::earlier_processor_time() : process::self.earlier;
    add(usage->ru_utime, earlier.user);
    add(usage->ru_stime, earlier.system);
  }
  return result;
}

CKPT_EXPORT clock_t times(tms* usage) noexcept {
  const process::NoParking between_reading_and_offset;
  if (CKPT_NEXT(times)(usage) == -1) return -1;
  if (usage != nullptr) {
    usage->tms_utime += to_ticks(process::earlier_processor_time().user);
    usage->tms_stime += to_ticks(process::earlier_processor_time().system);
  }
  return to_ticks(process::monotonic_now());  // counted from any fixed point
}
