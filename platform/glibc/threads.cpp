#include "platform/glibc/threads.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "platform/arch.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __tls_get_addr(void* index);
// From glibc 2.35 on.
[[gnu::weak]] extern const std::ptrdiff_t __rseq_offset;
[[gnu::weak]] extern const unsigned __rseq_size;
}
// NOLINTEND(bugprone-reserved-identifier)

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

long register_restartable_sequences(int flags) {
  constexpr unsigned kOriginalSize = 32;
  constexpr unsigned kSignature = 0x53053053;  // RSEQ_SIG of x86-64
  if (&__rseq_size == nullptr || __rseq_size == 0) return -ENOSYS;
  return arch::system_call(SYS_rseq, static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset,
                           std::max(__rseq_size, kOriginalSize), flags, kSignature);
}

void* thread_local_block(std::size_t module) {
  std::array<std::size_t, 2> module_and_offset{module, 0};
  return __tls_get_addr(module_and_offset.data());
}

}  // namespace platform::glibc
