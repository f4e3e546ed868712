// syscall(), through which programs reach what other interposers would have seen.
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csignal>
#include <ctime>

#include "platform/system_calls.hpp"
#include "process/continuity/clocks.hpp"
#include "process/continuity/identity.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"
#include "process/snapshot/excluded_memory.hpp"
#include "process/threads/thread_state.hpp"

#if !__GLIBC_PREREQ(2, 30)
extern "C" int tgkill(pid_t pid, pid_t tid, int signal);  // in identity.cpp
#endif

namespace {

// A register, as whatever the function takes in its place.
struct Argument {
  long word;

  template <class T>
  operator T() const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(word);
    } else {
      return static_cast<T>(word);
    }
  }
};

long from_error_number(int error) {
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

}  // namespace

long process::pass_on_system_call(long number, const std::array<long, 6>& arguments) {
  auto all = std::bit_cast<std::array<Argument, 6>>(arguments);
  const auto pass_on = [&] {
    return CKPT_NEXT(syscall)(number, all[0].word, all[1].word, all[2].word, all[3].word, all[4].word,
                              all[5].word);
  };
  const auto [a, b, c, d, e, f] = all;
  switch (number) {
    case SYS_sched_setaffinity:  // LLVM's OpenMP run-time binds its threads in this way
      return ::sched_setaffinity(a, static_cast<unsigned>(b.word), c);
    case SYS_tgkill:
      return ::tgkill(a, b, c);
    case SYS_pidfd_open:
      if (where != Where::InsideMpi) all[0].word = to_kernel_pid(a);
      return pass_on();
    case SYS_nanosleep:
      return ::nanosleep(a, b);
    case SYS_clock_nanosleep:
      return from_error_number(::clock_nanosleep(a, b, c, d));
    case SYS_poll:
      return ::poll(a, static_cast<unsigned>(b.word), c);
    case SYS_epoll_wait:
      return ::epoll_wait(a, b, c, d);
    case SYS_futex: {  // C++ futures and Rust wait until a monotonic deadline, and go round after EINTR
      if ((static_cast<int>(b.word) & ~FUTEX_PRIVATE_FLAG) != FUTEX_WAIT_BITSET) return pass_on();
      const KernelDeadline end(CLOCK_MONOTONIC, d);
      all[3].word = reinterpret_cast<long>(end.get());
      return pass_on();
    }
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mmap: {
      if (number != SYS_mmap) end_exclusions(a, b);
      const Argument result{pass_on()};
      if (number != SYS_munmap) end_exclusions(result, number == SYS_mmap ? b : c);
      return result.word;
    }
    case SYS_close:  // the descriptor is gone in spite of EINTR
      return pass_on();
    default:
      return undisturbed(pass_on);
  }
}
