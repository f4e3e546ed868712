// What glibc keeps about POSIX timers.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <span>
#include <vector>

namespace platform::glibc {

// Async-signal-safe.
int kernel_id_of(timer_t timer);

// The thread that SIGEV_THREAD_ID sends to.
inline pid_t& target_thread(sigevent& event) { return event._sigev_un._tid; }

// The first timer with SIGEV_THREAD starts a helper thread, whose id glibc keeps for all later ones in a
// variable that has no symbol. Make this before that timer, and ask it afterwards.
class TimerHelperSearch {
 public:
  TimerHelperSearch();

  // The variable of glibc's that was 0 and now holds this id, or null.
  pid_t* variable_holding(pid_t helper) const;

 private:
  std::span<pid_t> variables_;
  std::vector<pid_t> before_;
};

}  // namespace platform::glibc
