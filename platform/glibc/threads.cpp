#include "platform/glibc/threads.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>

#if __has_include(<sys/rseq.h>)  // from glibc 2.35 on
#include <sys/rseq.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>

#include "platform/arch.hpp"

extern "C" void* __tls_get_addr(void* index);

namespace platform::glibc {

ThreadRegistration ThreadRegistration::of_this_thread() {
  ThreadRegistration found{.thread_pointer = __builtin_thread_pointer()};
  arch::system_call(SYS_prctl, PR_GET_TID_ADDRESS, &found.tid_address);
  arch::system_call(SYS_get_robust_list, 0, &found.robust_list, &found.robust_list_size);
  return found;
}

void ThreadRegistration::renew() const {
  *tid_address = static_cast<pid_t>(arch::system_call(SYS_set_tid_address, tid_address));
  arch::system_call(SYS_set_robust_list, robust_list, robust_list_size);
  register_restartable_sequences();
}

long register_restartable_sequences([[maybe_unused]] int flags) {
#ifdef RSEQ_SIG
  constexpr unsigned kOriginalSize = 32;
  if (__rseq_size != 0) {
    return arch::system_call(SYS_rseq, static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset,
                             std::max(__rseq_size, kOriginalSize), flags, RSEQ_SIG);
  }
#endif
  return -ENOSYS;
}

void* thread_local_block(std::size_t module) {
  std::array<std::size_t, 2> module_and_offset{module, 0};
  return __tls_get_addr(module_and_offset.data());
}

}  // namespace platform::glibc
