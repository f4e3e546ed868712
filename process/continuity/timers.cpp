#include "process/continuity/timers.hpp"

#include <sys/syscall.h>
#include <sys/time.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/timers.hpp"
#include "platform/procfs.hpp"
#include "process/continuity/clocks.hpp"
#include "process/threads/guarded.hpp"
#include "process/threads/lead_thread.hpp"

namespace process {
namespace {

using arch::system_call;
using platform::glibc::target_thread;

constexpr std::size_t kLongestTimerLine = 256;
constexpr SignalMask kFromIntervalTimers = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF);

// Written around MPI_Init, which is interposed.
struct TimersOfMpi {
  std::vector<int> before;
  std::vector<int> ids;
};

struct TimerHelper {
  pid_t* id_in_libc = nullptr;
};

TimersOfMpi& timers_of_mpi() { return base::immortal<TimersOfMpi>(); }

template <class Number>
Number number_following(std::string_view line, char mark, int radix = 10) {
  Number number = 0;
  std::from_chars(line.begin() + line.find(mark) + 1, line.end(), number, radix);
  return number;
}

// Each has four lines, such as "ID: 0", "signal: 14/0000000000000000", "notify: signal/pid.7", "ClockID: 1".
std::vector<PosixTimer> list_posix_timers() {
  const std::string listing = platform::read_kernel_file("/proc/self/timers");
  std::vector<PosixTimer> list;
  PosixTimer timer;
  for (std::string_view rest = listing; !rest.empty();) {
    const std::string_view line = platform::take_line(rest);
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
      target_thread(timer.event) = number_following<pid_t>(line, '.');
    } else if (line.starts_with("ClockID:")) {
      timer.clock = number_following<clockid_t>(line, ' ');
      list.push_back(timer);
    }
  }
  std::ranges::sort(list, {}, &PosixTimer::id);
  return list;
}

bool is_among(const std::vector<int>& ids, int id) { return std::ranges::find(ids, id) != ids.end(); }

// 0 if it has ended.
pid_t new_id_of(pid_t thread, std::span<const NewThreadId> threads) {
  const auto found = std::ranges::find(threads, thread, &NewThreadId::before);
  return found != threads.end() ? found->now : 0;
}

// A timer whose thread has ended keeps only its id.
PosixTimer with_new_thread_ids(PosixTimer timer, std::span<const NewThreadId> threads) {
  if (timer.event.sigev_notify == SIGEV_THREAD_ID) {
    target_thread(timer.event) = new_id_of(target_thread(timer.event), threads);
    if (target_thread(timer.event) == 0) timer.event.sigev_notify = SIGEV_NONE;
  }
  if (const pid_t counted = thread_of_clock(timer.clock)) {
    if (new_id_of(counted, threads) == 0) timer.left = {};
    timer.clock = clock_of_thread(new_id_of(counted, threads));
  }
  return timer;
}

void read_time_left(SavedTimers& saved) {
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
  timers_of_mpi().before.clear();
  for (const PosixTimer& timer : list_posix_timers()) timers_of_mpi().before.push_back(timer.id);
}

void note_timers_after_mpi() {
  for (const PosixTimer& timer : list_posix_timers()) {
    if (!is_among(timers_of_mpi().before, timer.id)) timers_of_mpi().ids.push_back(timer.id);
  }
}

int create_timer_with_thread(const std::function<int()>& create) {
  if (Guarded<TimerHelper>()->id_in_libc != nullptr) return create();
  const platform::glibc::TimerHelperSearch search;
  const Guarded<TimerHelper> helper;
  const int result = create();
  if (helper->id_in_libc != nullptr) return result;
  for (PosixTimer& timer : list_posix_timers()) {
    if (timer.event.sigev_signo == platform::glibc::kTimerSignal)
      helper->id_in_libc = search.variable_holding(target_thread(timer.event));
  }
  return result;
}

clockid_t clock_of_timer(timer_t timer) {
  const int wanted = platform::glibc::kernel_id_of(timer);
  int id = -1;
  clockid_t clock = CLOCK_REALTIME;
  platform::for_each_line<kLongestTimerLine>("/proc/self/timers", [&](std::string_view line) {
    if (line.starts_with("ID:")) id = number_following<int>(line, ' ');
    if (line.starts_with("ClockID:") && id == wanted) clock = number_following<clockid_t>(line, ' ');
  });
  return clock;
}

clockid_t clock_of_timer_descriptor(int fd) {
  std::array<char, 32> path{"/proc/self/fdinfo/"};
  std::to_chars(path.data() + std::strlen(path.data()), path.end() - 1, fd);
  clockid_t clock = CLOCK_REALTIME;
  platform::for_each_line<kLongestTimerLine>(path.data(), [&](std::string_view line) {
    if (line.starts_with("clockid:")) clock = number_following<clockid_t>(line, ' ');
  });
  return clock;
}

SavedTimers save_timers(std::span<const pid_t> kin) {
  SavedTimers saved;
  saved.posix = list_posix_timers();
  std::erase_if(saved.posix, [](const PosixTimer& timer) {
    return timer.event.sigev_signo == kParkSignal || is_among(timers_of_mpi().ids, timer.id);
  });
  SignalMask from_timers = kFromIntervalTimers;
  for (const PosixTimer& timer : saved.posix) {
    if (timer.event.sigev_notify != SIGEV_NONE) from_timers |= signal_bit(timer.event.sigev_signo);
  }
  // A timer that expires meanwhile must count once: as time left, or as a signal. The sets only grow.
  do {
    saved.pending = PendingSignals::look(from_timers, kin);
    read_time_left(saved);
  } while (saved.pending.have_grown());
  return saved;
}

void forget_timers_of_mpi() { timers_of_mpi().ids.clear(); }

void restore_timers(const SavedTimers& saved, std::span<const NewThreadId> threads) {
  saved.pending.send_again(threads);
  if (pid_t* const helper = Guarded<TimerHelper>()->id_in_libc) *helper = new_id_of(*helper, threads);
  for (const PosixTimer& timer : saved.posix) create_under_old_id(with_new_thread_ids(timer, threads));
  for (std::size_t which = 0; which < saved.interval.size(); ++which)
    system_call(SYS_setitimer, which, &saved.interval[which], nullptr);
  create_retry_timer();
}

}  // namespace process
