#include "criu_bridge/child.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "base/signal_text.hpp"
#include "criu_bridge/snapshot_wait.hpp"
#include "platform/system_calls.hpp"

namespace criu_bridge {

std::array<base::ScopedFd, 2> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) base::fail_errno("cannot make a pipe");
  return {base::ScopedFd(ends[0]), base::ScopedFd(ends[1])};
}

base::ScopedFd watch_for_end(pid_t pid) {
  base::ScopedFd end(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!end) base::fail_errno("cannot watch process {}", pid);
  return end;
}

int reap(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::syscall(SYS_wait4, child, &status, __WALL, nullptr));
  return status;
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with {}", WEXITSTATUS(status));
  return "was killed by " + base::signal_text(WTERMSIG(status));
}

void send_order(pid_t pid, std::uint64_t order) {
  sigval value{};
  static_assert(sizeof value == sizeof order);
  std::memcpy(&value, &order, sizeof order);
  if (::sigqueue(pid, kOrderSignal, value) != 0) base::fail_errno("cannot signal process {}", pid);
}

std::vector<char*> as_argv(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void close_from(int first) { ::syscall(SYS_close_range, first, UINT_MAX, 0); }

}  // namespace criu_bridge
