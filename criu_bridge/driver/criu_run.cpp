#include "criu_bridge/driver/criu_run.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/log.hpp"
#include "base/suspension.hpp"
#include "base/values.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/messages.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/local_socket.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

constexpr int kStallMilliseconds = static_cast<int>(kLongestStall.count()) * 1000;
constexpr int kPipeSize = 1 << 20;
constexpr std::size_t kMostErrors = 3;

// Async-signal-safe.
void become_criu(const char* dir, int log, char* const* argv) {
  ::setpgid(0, 0);
  ::dup2(log, STDOUT_FILENO);
  ::dup2(log, STDERR_FILENO);
  ::close(STDIN_FILENO);
  ::open("/dev/null", O_RDONLY);
  ::fcntl(STDOUT_FILENO, F_SETFD, 0);
  ::fcntl(STDERR_FILENO, F_SETFD, 0);
  close_from(3);
  for (int number = 1; number < NSIG; ++number) ::signal(number, number == SIGCHLD ? SIG_DFL : SIG_IGN);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const std::array<const char*, 2> environment{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", nullptr};
  if (::chdir(dir) == 0) ::execve(argv[0], argv, const_cast<char* const*>(environment.data()));
  std::array<char, 64> room{};  // no thread changes the locale, so this waits for no lock
  const std::string_view why = ::strerror_r(errno, room.data(), room.size());
  base::write_all(STDERR_FILENO, why.data(), why.size());
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Whether SIGSTOP and SIGCONT have come by since the last call. Shepherds and writers keep the second
// blocked.
bool take_continue_signal() {
  sigset_t continued;
  ::sigemptyset(&continued);
  ::sigaddset(&continued, SIGCONT);
  const timespec no_wait{};
  return ::sigtimedwait(&continued, nullptr, &no_wait) == SIGCONT;
}

bool is_noise(std::string_view line) {
  return contains(line, " FAILED") || contains(line, "stats-dump") || contains(line, "stats-restore") ||
         contains(line, "Warn ");
}

// "(00.01) Error (criu/mem.c:12): text" becomes "text".
std::string_view message_of(std::string_view line) {
  const std::size_t place = line.find("): ", line.find("Error ("));
  return place == std::string_view::npos ? line : line.substr(place + 3);
}

}  // namespace

std::string explain_log(std::string_view log) {
  std::vector<std::string_view> errors;
  std::vector<std::string_view> probes;  // of the kernel; these fail in runs that succeed too
  std::vector<std::string_view> others;
  for (const std::string_view line : base::split_list(log, "\n")) {
    if (is_noise(line)) continue;
    if (!contains(line, "Error (")) {
      others.push_back(line);
    } else if (contains(line, "(criu/kerndat.c:") || contains(line, "(criu/util.c:")) {
      probes.push_back(line);
    } else {
      errors.push_back(line);
    }
  }
  const std::vector<std::string_view>& best = !errors.empty() ? errors : !probes.empty() ? probes : others;
  std::string text;
  for (std::size_t i = 0; i < std::min(best.size(), kMostErrors); ++i) {
    text.append(i == 0 ? "" : "; ").append(message_of(best[i]));
  }
  return text;
}

CriuRun::CriuRun(const Criu& criu, const Namespaces& where, const std::string& place, Action action,
                 const std::vector<std::string>& options)
    : path_(criu.path), action_(action), log_(::memfd_create("criu-log", MFD_CLOEXEC)) {
  if (!log_) base::fail_errno("cannot make a file for CRIU's log");
  socket_dir_.emplace(place, action == Action::Dump ? "streamer-capture.sock" : "streamer-serve.sock");
  start(criu, where, options);
  std::array<pollfd, 2> events{{{socket_dir_->listener(), POLLIN, 0}, {end(), POLLIN, 0}}};
  if (TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), kStallMilliseconds)) <= 0) {
    base::fail("CRIU ({}) hangs at its start", path_);
  }
  if (events[0].revents == 0) {
    finish();
    base::fail("{} ended without doing what CRIU does", path_);
  }
  socket_.reset(::accept4(socket_dir_->listener(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket_) base::fail_errno("cannot accept CRIU's connection");
  limit_waits(socket_.get(), kLongestStall);
}

void CriuRun::start(const Criu& criu, const Namespaces& where, const std::vector<std::string>& options) {
  std::vector<std::string> words = criu.command();
  words.insert(words.end(), {action_ == Action::Dump ? "dump" : "restore", "--no-default-config",
                             "--unprivileged", "--manage-cgroups=ignore", "--network-lock=skip", "--stream",
                             "--images-dir=.", base::log_enabled(base::LogLevel::Trace) ? "-v4" : "-v1"});
  words.insert(words.end(), options.begin(), options.end());
  const std::string& dir = socket_dir_->path();
  const std::vector<char*> argv = as_argv(words);
  process_.emplace(spawn_in(where, [&] { become_criu(dir.c_str(), log_.get(), argv.data()); }));
  group_.emplace(-pid());
  end_ = watch_for_end(pid());
}

std::optional<std::string> CriuRun::next_request() {
  const std::optional<std::string> body = read_frame(socket_.get());
  if (!body) {
    socket_.reset();
    return std::nullopt;
  }
  socket_dir_.reset();
  Arena arena;
  return arena.unpack<Criu__StreamRequest>(criu__stream_request__descriptor, *body).name;
}

void CriuRun::answer(bool exists) {
  Criu__StreamReply reply = CRIU__STREAM_REPLY__INIT;
  reply.exists = exists ? 1 : 0;
  send_bytes(socket_.get(), frame(pack(reply.base)));
}

base::ScopedFd CriuRun::take_pipe() {
  // A process that CRIU was restoring may keep the socket open after CRIU's death.
  std::array<pollfd, 2> events{{{socket_.get(), POLLIN, 0}, {end(), POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), kStallMilliseconds));
  if (events[0].revents == 0) return {};
  return receive_descriptor(socket_.get());
}

void CriuRun::finish() {
  pollfd ended{end(), POLLIN, 0};
  if (TEMP_FAILURE_RETRY(::poll(&ended, 1, kStallMilliseconds)) <= 0) base::fail("CRIU ({}) hangs", path_);
  const int status = process_->wait();
  if (status == 0 && !base::log_enabled(base::LogLevel::Trace)) return;
  const std::string log = platform::read_kernel_file(fmt::format("/proc/self/fd/{}", log_.get()));
  base::log(status == 0 ? base::LogLevel::Trace : base::LogLevel::Debug, "CRIU's log:\n{}", log);
  if (status == 0) return;
  const std::string why = WIFSIGNALED(status) ? "" : explain_log(log);
  const bool was_suspended =
      take_continue_signal() || contains(log, "stopped by 19") || contains(log, "stopped by signal 19");
  base::fail("CRIU ({} {}) {}{}{}{}", path_, action_ == Action::Dump ? "dump" : "restore",
             describe_end(status), why.empty() ? "" : ": ", why, was_suspended ? base::kWhileSuspended : "");
}

void widen_pipe(int pipe) { ::fcntl(pipe, F_SETPIPE_SZ, kPipeSize); }

}  // namespace criu_bridge
