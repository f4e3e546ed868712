// Interposers that start the program's children and wait for them. They translate pids (threads/pids.hpp),
// and learn how children end (threads/termination.hpp).
//
// No thread is parked while it holds a kernel's pid: a restart would make that another process's.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "platform/arch.hpp"
#include "process/continuity/identity.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"
#include "process/threads/offspring.hpp"
#include "process/threads/termination.hpp"
#include "process/threads/thread_state.hpp"

namespace {

bool is_translated() { return process::where != process::Where::InsideMpi; }

pid_t shown_child(pid_t kernel) { return is_translated() ? process::to_application_pid(kernel) : kernel; }

id_t meant_children(idtype_t kind, id_t which) {
  const auto given = static_cast<pid_t>(which);
  if (!is_translated() || given <= 0) return which;
  if (kind == P_PGID) return -process::to_kernel_pid(-given);
  return kind == P_PID ? process::to_kernel_pid(given) : given;
}

// `take` never blocks, and returns 0 if nothing has happened. So a thread that is parked in the wait takes
// nothing, and a restart just makes it look again.
template <class Take>
int when_ready(idtype_t kind, id_t which, int options, Take take) {
  const int saved_errno = errno;
  while (true) {
    {
      const process::NoParking until_translated;
      const int result = take(meant_children(kind, which));
      if (result >= 0) errno = saved_errno;
      if (result != 0 || (options & WNOHANG) != 0) return result;
    }
    siginfo_t ready{};
    const auto wait = [&] {
      return CKPT_NEXT(waitid)(kind, meant_children(kind, which), &ready, options | WNOWAIT);
    };
    if (process::undisturbed(wait) != 0 && errno != ECHILD) return -1;
  }
}

pid_t wait_for_child(pid_t which, int* status, int options, rusage* usage) {
  const idtype_t kind = which == -1 ? P_ALL : which > 0 ? P_PID : P_PGID;
  const id_t id = which > 0 ? static_cast<id_t>(which) : 0U - static_cast<id_t>(which);
  return when_ready(kind, id, options | WEXITED, [&](id_t meant) {
    const pid_t whom = kind == P_ALL ? -1 : static_cast<pid_t>(kind == P_PID ? meant : 0U - meant);
    int own = 0;
    const pid_t child = CKPT_NEXT(wait4)(whom, &own, options | WNOHANG, usage);
    if (child > 0) process::note_child_status(own);
    if (child > 0 && status != nullptr) *status = own;
    return shown_child(child);
  });
}

}  // namespace

CKPT_EXPORT pid_t fork() noexcept {
  process::before_child();
  const process::NoParking until_translated;
  return shown_child(CKPT_NEXT(fork)());
}

// The child shares the count of NoParking, and only the parent takes it back.
extern "C" [[gnu::used]] void ckpt_before_vfork() {
  process::before_child();
  ++process::self.no_parking;
}

extern "C" [[gnu::used]] pid_t ckpt_after_vfork(long result) {
  if (result == 0) return 0;
  if (result < 0) errno = static_cast<int>(-result);
  const pid_t child = result < 0 ? -1 : shown_child(static_cast<pid_t>(result));
  --process::self.no_parking;
  return child;
}

CKPT_DEFINE_VFORK(ckpt_before_vfork, ckpt_after_vfork);

CKPT_EXPORT pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return wait_for_child(which, status, options, usage);
}

CKPT_EXPORT pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return wait_for_child(-1, status, options, usage);
}

CKPT_EXPORT pid_t waitpid(pid_t which, int* status, int options) {
  return wait_for_child(which, status, options, nullptr);
}

CKPT_EXPORT pid_t wait(int* status) { return waitpid(-1, status, 0); }

CKPT_EXPORT int waitid(idtype_t kind, id_t which, siginfo_t* info, int options) {
  siginfo_t own{};
  const int result = when_ready(kind, which, options, [&](id_t meant) {
    if (CKPT_NEXT(waitid)(kind, meant, &own, options | WNOHANG) != 0) return -1;
    return own.si_pid = shown_child(own.si_pid);
  });
  if (result < 0) return -1;
  if (own.si_code == CLD_EXITED) process::note_child_status(W_EXITCODE(own.si_status, 0));
  if (own.si_code == CLD_KILLED) process::note_child_status(W_EXITCODE(0, own.si_status));
  if (info != nullptr) *info = own;
  return 0;
}
