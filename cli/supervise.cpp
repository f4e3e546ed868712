#include "cli/supervise.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace cli {
namespace {

void pass_on(const siginfo_t& signal, pid_t rank) {
  if (signal.si_signo == SIGCHLD) return;
  if (signal.si_code == SI_USER && signal.si_pid == ::getpid()) return;  // the SIGPIPE of a write of ours
  if (signal.si_signo == SIGTSTP) {
    // The rank leads a session, where the kernel would ignore this signal.
    ::kill(rank, SIGSTOP);
    ::raise(SIGSTOP);
  } else if (signal.si_code == SI_QUEUE) {
    ::sigqueue(rank, signal.si_signo, signal.si_value);
  } else {
    ::kill(rank, signal.si_signo);
  }
}

}  // namespace

int supervise(criu_bridge::OwnedChild& rank) {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
  while (true) {
    if (const std::optional<int> status = rank.ended()) return *status;
    siginfo_t signal{};
    if (::sigwaitinfo(&all, &signal) > 0) pass_on(signal, rank.pid());
  }
}

void end_like(int status) {
  if (!WIFSIGNALED(status)) ::_exit(WEXITSTATUS(status));
  const int number = WTERMSIG(status);
  const rlimit no_core{0, 0};  // it would take the place of the rank's
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::signal(number, SIG_DFL);
  sigset_t one;
  ::sigemptyset(&one);
  ::sigaddset(&one, number);
  ::raise(number);
  ::pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  ::_exit(128 + number);
}

}  // namespace cli
