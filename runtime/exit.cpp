#include "runtime/exit.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/export.hpp"
#include "pmpi/layer.hpp"
#include "process/identity.hpp"
#include "process/thread_state.hpp"
#include "runtime/own_checkpoints.hpp"
#include "runtime/rank.hpp"

namespace runtime {
namespace {

constexpr int kLauncherAnswerMs = 2000;

constinit bool watching = false;

// MPICH's launcher kills the job, and loses its exit status, when a rank goes without this line of the PMI
// protocol. MPI_Finalize would send it, but cannot be called with the application's requests and windows
// open.
void take_leave_of_launcher() {
  const char* number = std::getenv("PMI_FD");
  if (number == nullptr) return;
  pollfd launcher{static_cast<int>(std::strtol(number, nullptr, 10)), POLLIN, 0};
  constexpr std::string_view kFinalize = "cmd=finalize\n";
  if (::send(launcher.fd, kFinalize.data(), kFinalize.size(), MSG_NOSIGNAL) < 0) return;
  std::array<char, 64> answer{};
  if (::poll(&launcher, 1, kLauncherAnswerMs) > 0)
    ::recv(launcher.fd, answer.data(), answer.size(), MSG_DONTWAIT);
}

void note_exit(int status, void* /*unused*/) {
  const Rank& rank = this_rank();
  if ((status & 0xff) != 0 || rank.launch == 0 || rank.pid != process::kernel_pid() || told_to_stop()) return;
  const process::ScopedWhere ours(process::Where::InsideMpi);
  store::record_success(rank.settings.dir, rank.launch, rank.number, rank.ranks);
}

// Before MPI_Finalize this is more likely a signal handler giving up than a program that is done.
[[noreturn]] void exit_at_once(int status) {
  pmpi::before_exit(status);
  if (watching && this_rank().finalized) note_exit(status, nullptr);
  exit_now(status);
}

}  // namespace

void report_fatal(std::string_view why) {
  base::set_log_level(base::LogLevel::Error);
  base::log_line(base::LogLevel::Error, why);
}

void exit_with_peers(int status) {
  take_leave_of_launcher();
  exit_now(status);
}

void exit_now(int status) {
  ::syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

void abort_job(std::string_view why) {
  report_fatal(why);
  ::syscall(SYS_kill, process::kernel_pid(), SIGKILL);
  exit_now(EXIT_FAILURE);
}

// Handlers run in reverse order, so this one follows all of the application's, which may still fail.
void watch_for_success() { watching = ::on_exit(note_exit, nullptr) == 0; }

}  // namespace runtime

// NOLINTBEGIN(bugprone-reserved-identifier): these stand in for libc's
CKPT_EXPORT void _exit(int status) { runtime::exit_at_once(status); }
CKPT_EXPORT void _Exit(int status) noexcept { runtime::exit_at_once(status); }
// NOLINTEND(bugprone-reserved-identifier)
