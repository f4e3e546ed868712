#include "files/programs/commands.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <string_view>

#include "base/scope_exit.hpp"
#include "base/scoped_fd.hpp"
#include "files/state.hpp"
#include "process/threads/guarded.hpp"

namespace files {
namespace {

constexpr int kShellFailed = W_EXITCODE(127, 0);
constexpr std::array kLeftToShell{SIGINT, SIGQUIT};

// Global, to spare fclose() the lock.
constinit std::atomic<int> open_commands{0};

int spawn_shell(pid_t& shell, const char* command, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes) {
  const std::array words{"sh", "-c", "--", command, static_cast<const char*>(nullptr)};
  return ::posix_spawn(&shell, "/bin/sh", actions, attributes, const_cast<char* const*>(words.data()),
                       environ);
}

// For as long as any thread is in system().
class IgnoredInterrupts {
 public:
  IgnoredInterrupts() {
    const process::Guarded<Callers> callers;
    struct sigaction ignore {};
    ignore.sa_handler = SIG_IGN;
    ::sigemptyset(&by_default);
    for (std::size_t index = 0; index < kLeftToShell.size(); ++index) {
      if (callers->count == 0) ::sigaction(kLeftToShell[index], &ignore, &callers->before[index]);
      if (callers->before[index].sa_handler != SIG_IGN) ::sigaddset(&by_default, kLeftToShell[index]);
    }
    ++callers->count;
  }
  IgnoredInterrupts(const IgnoredInterrupts&) = delete;
  IgnoredInterrupts& operator=(const IgnoredInterrupts&) = delete;
  ~IgnoredInterrupts() {
    const process::Guarded<Callers> callers;
    if (--callers->count > 0) return;
    for (std::size_t index = 0; index < kLeftToShell.size(); ++index)
      ::sigaction(kLeftToShell[index], &callers->before[index], nullptr);
  }

  sigset_t by_default{};  // in the shell

 private:
  struct Callers {
    int count = 0;
    std::array<struct sigaction, kLeftToShell.size()> before{};
  };
};

}  // namespace

int await_command(pid_t shell) {
  int status = -1;
  return TEMP_FAILURE_RETRY(::waitpid(shell, &status, 0)) == shell ? status : -1;
}

int run_command(const char* command) {
  const IgnoredInterrupts interrupts;
  sigset_t child_ends;
  sigset_t mask;
  ::sigemptyset(&child_ends);
  ::sigaddset(&child_ends, SIGCHLD);
  ::pthread_sigmask(SIG_BLOCK, &child_ends, &mask);
  const base::ScopeExit unblock([&] { ::pthread_sigmask(SIG_SETMASK, &mask, nullptr); });

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &mask);
  ::posix_spawnattr_setsigdefault(&attributes, &interrupts.by_default);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t shell = 0;
  if (const int error = spawn_shell(shell, command, nullptr, &attributes); error != 0)
    return errno = error, kShellFailed;
  base::ScopeExit if_cancelled([shell] {
    ::kill(shell, SIGKILL);
    await_command(shell);
  });
  const int status = await_command(shell);
  if_cancelled.dismiss();
  return status;
}

FILE* open_command(const char* command, const char* mode) {
  const std::string_view letters = mode;
  const auto has = [&](char letter) { return letters.find(letter) != std::string_view::npos; };
  if (has('r') == has('w') || letters.find_first_not_of("rwe") != std::string_view::npos)
    return errno = EINVAL, nullptr;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return nullptr;
  base::ScopedFd own(ends.at(has('r') ? 0 : 1));
  base::ScopedFd shells(ends.at(has('r') ? 1 : 0));
  const int stream_of_shell = has('r') ? STDOUT_FILENO : STDIN_FILENO;
  if (shells.get() == stream_of_shell)
    shells.reset(::fcntl(shells.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const base::ScopeExit destroy([&] { ::posix_spawn_file_actions_destroy(&actions); });
  {
    const Locked state;
    for (const auto& [stream, earlier] : state->commands)
      ::posix_spawn_file_actions_addclose(&actions, ::fileno_unlocked(stream));
  }
  ::posix_spawn_file_actions_adddup2(&actions, shells.get(), stream_of_shell);
  FILE* const stream = ::fdopen(own.get(), has('r') ? "r" : "w");
  if (stream == nullptr) return nullptr;
  const int fd = own.release();
  pid_t shell = 0;
  if (const int error = spawn_shell(shell, command, &actions, nullptr); error != 0) {
    ::fclose(stream);
    return errno = error, nullptr;
  }
  const Locked state;
  state->commands[stream] = shell;
  ++open_commands;
  if (!has('e')) ::fcntl(fd, F_SETFD, 0);
  return stream;
}

std::optional<pid_t> take_command(FILE* stream) {
  if (open_commands.load(std::memory_order_relaxed) == 0 || holds_state()) return std::nullopt;
  const auto known = Locked()->commands.extract(stream);
  if (!known) return std::nullopt;
  --open_commands;
  return known.mapped();
}

}  // namespace files
