#include "process/timers.hpp"

#include <sys/syscall.h>
#include <sys/time.h>

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "process/arch.hpp"
#include "process/identity.hpp"
#include "process/proc_files.hpp"
#include "process/signals.hpp"
#include "process/summons.hpp"

namespace process {
namespace {

using arch::system_call;

// A request to end that was on its way to the old process is not meant for each restored one.
constexpr SignalMask kNeverReplayed = signal_bit(SIGTERM) | signal_bit(SIGINT) | signal_bit(SIGHUP) |
                                      signal_bit(SIGQUIT) | signal_bit(SIGTSTP) | signal_bit(SIGXCPU) |
                                      signal_bit(kParkSignal);
constexpr SignalMask kFromIntervalTimers = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF);

struct PosixTimer {
  int id = 0;
  clockid_t clock = 0;
  sigevent event{};
  itimerspec left{};
};

struct Timers {
  std::array<itimerval, 3> interval{};
  std::vector<PosixTimer> posix;
  SignalMask pending = 0;
  std::vector<int> before_mpi;
  std::vector<int> of_mpi;
};

Timers& timers() {
  static auto* const instance = new Timers;
  return *instance;
}

template <class Number>
Number number_following(std::string_view line, char mark, int radix = 10) {
  Number number = 0;
  std::from_chars(line.begin() + line.find(mark) + 1, line.end(), number, radix);
  return number;
}

// Each has four lines, such as "ID: 0", "signal: 14/0000000000000000", "notify: signal/pid.7", "ClockID: 1".
std::vector<PosixTimer> list_posix_timers() {
  const std::string listing = read_kernel_file("/proc/self/timers");
  std::vector<PosixTimer> list;
  PosixTimer timer;
  for (std::string_view rest = listing; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (line.starts_with("ID:")) {
      timer.id = number_following<int>(line, ' ');
    } else if (line.starts_with("signal:")) {
      timer.event.sigev_signo = number_following<int>(line, ' ');
      timer.event.sigev_value.sival_ptr =
          reinterpret_cast<void*>(number_following<std::uintptr_t>(line, '/', 16));
    } else if (line.starts_with("notify:")) {
      const bool to_thread = line.find("/tid") != std::string_view::npos;
      timer.event.sigev_notify = to_thread ? SIGEV_THREAD_ID : SIGEV_SIGNAL;
      if (line.starts_with("notify: none")) timer.event.sigev_notify = SIGEV_NONE;
      timer.event._sigev_un._tid = number_following<pid_t>(line, '.');
    } else if (line.starts_with("ClockID:")) {
      timer.clock = number_following<clockid_t>(line, ' ');
      list.push_back(timer);
    }
  }
  std::ranges::sort(list, {}, &PosixTimer::id);
  return list;
}

bool is_among(const std::vector<int>& ids, int id) { return std::ranges::find(ids, id) != ids.end(); }

SignalMask pending_signals() {
  SignalMask pending = 0;
  system_call(SYS_rt_sigpending, &pending, sizeof pending);
  return pending;
}

void read_time_left(Timers& saved) {
  for (std::size_t which = 0; which < saved.interval.size(); ++which) {
    system_call(SYS_getitimer, which, &saved.interval[which]);
  }
  for (PosixTimer& timer : saved.posix) system_call(SYS_timer_gettime, timer.id, &timer.left);
}

// The kernel counts ids up from 0 in each process, and the application holds the old one.
void create_under_old_id(const PosixTimer& timer) {
  for (int id = -1; id != timer.id;) {
    if (id >= 0) system_call(SYS_timer_delete, id);
    const long result = system_call(SYS_timer_create, timer.clock, &timer.event, &id);
    if (result < 0 || id > timer.id) {
      base::fail("the program's timer {} cannot be made again: {}", timer.id,
                 result < 0 ? base::errno_text(static_cast<int>(-result)) : "its id is taken");
    }
  }
  system_call(SYS_timer_settime, timer.id, 0, &timer.left, nullptr);
}

}  // namespace

void note_timers_before_mpi() {
  timers().before_mpi.clear();
  for (const PosixTimer& timer : list_posix_timers()) timers().before_mpi.push_back(timer.id);
}

void note_timers_after_mpi() {
  for (const PosixTimer& timer : list_posix_timers()) {
    if (!is_among(timers().before_mpi, timer.id)) timers().of_mpi.push_back(timer.id);
  }
}

void save_timers() {
  Timers& saved = timers();
  saved.posix = list_posix_timers();
  std::erase_if(saved.posix, [&saved](const PosixTimer& timer) {
    return timer.id == summons_timer_id() || is_among(saved.of_mpi, timer.id);
  });
  // A timer that expires meanwhile must count once: as time left, or as a signal. The set only grows.
  do {
    saved.pending = pending_signals();
    read_time_left(saved);
  } while (saved.pending != pending_signals());

  SignalMask owed = kFromIntervalTimers | lead_thread_signal_mask();
  for (const PosixTimer& timer : saved.posix) {
    if (timer.event.sigev_notify != SIGEV_NONE) owed |= signal_bit(timer.event.sigev_signo);
  }
  saved.pending &= owed & ~kNeverReplayed & ~claimed_signals();
}

void forget_timers_of_mpi() { timers().of_mpi.clear(); }

void restore_timers(std::span<const NewThreadId> threads) {
  Timers& saved = timers();
  SignalMask pending = saved.pending;
  for (PosixTimer timer : saved.posix) {
    if (timer.event.sigev_notify == SIGEV_THREAD_ID) {
      const auto thread = std::ranges::find(threads, timer.event._sigev_un._tid, &NewThreadId::before);
      if (thread == threads.end()) timer.event.sigev_notify = SIGEV_NONE;  // its thread has ended
      if (thread != threads.end()) timer.event._sigev_un._tid = thread->now;
    }
    // Only the timer itself can send its signal with its value, so it expires once more.
    if (timer.event.sigev_notify != SIGEV_NONE && (pending & signal_bit(timer.event.sigev_signo)) != 0 &&
        (timer.left.it_interval.tv_sec != 0 || timer.left.it_interval.tv_nsec != 0 ||
         (timer.left.it_value.tv_sec == 0 && timer.left.it_value.tv_nsec == 0))) {
      pending &= ~signal_bit(timer.event.sigev_signo);
      timer.left.it_value = {0, 1};
    }
    create_under_old_id(timer);
  }
  for (std::size_t which = 0; which < saved.interval.size(); ++which) {
    itimerval timer = saved.interval[which];
    // The kernel starts the next period only when the signal is taken.
    if (timer.it_value.tv_sec == 0 && timer.it_value.tv_usec == 0 && which == ITIMER_REAL &&
        (saved.pending & signal_bit(SIGALRM)) != 0) {
      timer.it_value = timer.it_interval;
    }
    system_call(SYS_setitimer, which, &timer, nullptr);
  }
  for (int signal = 1; signal < NSIG; ++signal) {
    if ((pending & signal_bit(signal)) != 0) system_call(SYS_kill, kernel_pid(), signal);
  }
}

}  // namespace process
