#include "cli/script_guard.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include <utility>
#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "base/words.hpp"
#include "cli/commands.hpp"
#include "criu_bridge/child.hpp"
#include "platform/exit.hpp"
#include "platform/processes.hpp"

namespace cli {
namespace {

// The pid of `run`. Slurm's plugin takes it to mean that a step is already looked after.
constexpr const char* kSupervisorVariable = "CKPTPMPI_BATCH";

pid_t supervisor() { return static_cast<pid_t>(base::to_number(base::variable(kSupervisorVariable))); }

// Slurm and the terminal signal the launcher too, and it would take a second signal for impatience.
bool is_for_guard_alone(const siginfo_t& signal) {
  return signal.si_code != SI_KERNEL && platform::program_name(signal.si_pid) != "slurmstepd";
}

int await_launcher(pid_t launcher, const sigset_t& taken) {
  int status = 0;
  while (::waitpid(launcher, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (::sigwaitinfo(&taken, &signal) > 0 && signal.si_signo != SIGCHLD && is_for_guard_alone(signal))
      ::kill(launcher, signal.si_signo);
  }
  return status;
}

void ask_to_go_on(int code) {
  constexpr timespec kLookForDeathEvery{0, 200'000'000};
  sigset_t answer;
  ::sigemptyset(&answer);
  ::sigaddset(&answer, guards_signal());
  if (!is_guard_wanted() || ::sigqueue(supervisor(), guards_signal(), {.sival_int = code}) != 0) return;
  while (::sigtimedwait(&answer, nullptr, &kLookForDeathEvery) < 0 && is_guard_wanted()) {
  }
}

}  // namespace

int guards_signal() { return SIGRTMAX - 1; }

void offer_to_guard() {
  ::setenv(kSupervisorVariable, std::to_string(::getpid()).c_str(), 1);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void let_script_go_on(const siginfo_t& question) { ::kill(question.si_pid, guards_signal()); }

// Until no process is new, since one may have been forking.
void kill_script(const std::vector<pid_t>& spared) {
  std::set<pid_t> killed(spared.begin(), spared.end());
  for (std::size_t known = 0; std::exchange(known, killed.size()) != killed.size();) {
    for (const pid_t pid : platform::family_of(::getpid())) {
      if (killed.insert(pid).second) ::kill(pid, SIGKILL);
    }
  }
}

// The variable also reaches other hosts, and jobs that the script submits.
bool is_guard_wanted() { return supervisor() > 1 && platform::descends_from(::getpid(), supervisor()); }

void guard(const std::string& program, std::vector<std::string> words) {
  sigset_t taken;
  sigset_t inherited;
  ::sigfillset(&taken);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) ::sigdelset(&taken, signal);
  ::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &taken, &inherited);
  const pid_t launcher = ::fork();
  if (launcher < 0) base::fail_errno("cannot start {}", program);
  if (launcher == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    ::sigprocmask(SIG_SETMASK, &inherited, nullptr);
    ::execv(program.c_str(), criu_bridge::as_argv(words).data());
    base::error("cannot run {}: {}", program, base::errno_text(errno));
    ::_exit(kExitCannotRun);
  }
  const int status = await_launcher(launcher, taken);
  ask_to_go_on(exit_code_of(status));
  platform::end_like(status);
}

}  // namespace cli
