// Interposers that learn how the program's children end: see threads/termination.hpp.
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstdio>

#include "process/interpose/interpose.hpp"
#include "process/threads/termination.hpp"

namespace {

template <class Wait>
pid_t noting_status(int* status, Wait wait) {
  int own = 0;
  const pid_t child = wait(&own);
  if (child > 0) process::note_child_status(own);
  if (child > 0 && status != nullptr) *status = own;
  return child;
}

}  // namespace

CKPT_EXPORT pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return noting_status(status, [&](int* own) { return CKPT_NEXT(wait4)(which, own, options, usage); });
}

CKPT_EXPORT pid_t waitpid(pid_t which, int* status, int options) {
  return noting_status(status, [&](int* own) { return CKPT_NEXT(waitpid)(which, own, options); });
}

CKPT_EXPORT pid_t wait(int* status) { return waitpid(-1, status, 0); }

CKPT_EXPORT int waitid(idtype_t kind, id_t which, siginfo_t* info, int options) {
  const int result = CKPT_NEXT(waitid)(kind, which, info, options);
  if (result != 0 || info == nullptr || info->si_pid == 0) return result;
  if (info->si_code == CLD_EXITED) process::note_child_status(W_EXITCODE(info->si_status, 0));
  if (info->si_code == CLD_KILLED) process::note_child_status(W_EXITCODE(0, info->si_status));
  return result;
}

CKPT_EXPORT int pclose(FILE* stream) { return process::note_child_status(CKPT_NEXT(pclose)(stream)); }
