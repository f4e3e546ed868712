#include "criu_bridge/orphan.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/tool.hpp"

namespace criu_bridge {
namespace {

constexpr std::size_t kStackSize = 32768;

// A rank that waits for a message spins, so it never leaves its core idle. At the lowest priority the writer
// would get 1% of it, and the snapshot would hold its memory that much longer.
constexpr int kNiceness = 3;
constexpr std::uint64_t kSliceNanoseconds = 500'000;  // heeded from Linux 6.12 on

// The kernel's struct sched_attr, which glibc does not declare.
struct Scheduling {
  std::uint32_t size = sizeof(Scheduling);
  std::uint32_t policy = SCHED_OTHER;
  std::uint64_t flags = 0;
  std::int32_t niceness = 0;
  std::uint32_t priority = 0;
  std::uint64_t slice = kSliceNanoseconds;
  std::array<std::uint64_t, 2> for_deadlines{};
};

// Shared with two short-lived processes that run in this one's memory while the calling thread waits.
struct Launch {
  char* const* argv;
  char* const* environment;
  int input;
  int output;
  char* helper_stack;
  bool gives_way;
  pid_t helper = -1;
  int error = 0;
};

// Raw system calls only: an interposer would record these descriptors as the rank's.
int become_helper(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  const long input = ::syscall(SYS_fcntl, launch.input, F_DUPFD, 3);
  const long output = ::syscall(SYS_fcntl, launch.output, F_DUPFD, 3);
  if (::syscall(SYS_dup3, input, STDIN_FILENO, 0) >= 0 &&
      ::syscall(SYS_dup3, output, STDOUT_FILENO, 0) >= 0) {
    close_from(3);
    ::syscall(SYS_umask, S_IRWXG | S_IRWXO);
    for (const int resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA}) {
      rlimit limit{};
      ::getrlimit(resource, &limit);
      limit.rlim_cur = limit.rlim_max;
      ::setrlimit(resource, &limit);
    }
    const Scheduling modest{.niceness = ::getpriority(PRIO_PROCESS, 0) + kNiceness};
    if (launch.gives_way) ::syscall(SYS_sched_setattr, 0, &modest, 0);
    ::syscall(SYS_execve, launch.argv[0], launch.argv, launch.environment);
  }
  launch.error = errno;
  return 127;
}

// exec gives a process the exit signal SIGCHLD, so only an orphan stays out of the application's sight.
int start_helper_and_leave(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  launch.helper = ::clone(become_helper, launch.helper_stack, CLONE_VM | CLONE_VFORK, &launch);
  if (launch.helper < 0) launch.error = errno;
  return 0;
}

}  // namespace

void schedule_as_this_process(pid_t other) {
  Scheduling own;
  if (::syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) == 0) ::syscall(SYS_sched_setattr, other, &own, 0);
}

pid_t spawn_orphan(const std::vector<std::string>& words, int input, int output, bool gives_way) {
  const std::vector<std::string> environment = environment_for_tool();
  const std::vector<char*> argv = as_argv(words);
  const std::vector<char*> envp = as_argv(environment);
  std::vector<char> stacks(2 * kStackSize);
  Launch launch{argv.data(), envp.data(), input, output, stacks.data() + kStackSize, gives_way};

  const std::uint64_t all = ~std::uint64_t{0};
  std::uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  const pid_t between =
      ::clone(start_helper_and_leave, stacks.data() + stacks.size(), CLONE_VM | CLONE_VFORK, &launch);
  if (between < 0) {
    launch.error = errno;
  } else {
    reap(between);
  }
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof all);
  if (launch.helper < 0 || launch.error != 0) {
    base::fail("cannot start {} {}: {}", words.at(0), words.at(1), base::errno_text(launch.error));
  }
  return launch.helper;
}

}  // namespace criu_bridge
