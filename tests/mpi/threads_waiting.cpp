// Threads sit in every kind of sleep and wait, with all signals blocked, through two checkpoints. No wait
// ends before its time or with EINTR, and each still ends when its event comes.
// test-ranks: 2
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <future>
#include <thread>
#include <vector>

#include "mpitest.h"

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr int kNapMs = 150;
constexpr milliseconds kNap{kNapMs};
constexpr timespec kNapSpan{0, kNapMs * 1'000'000L};

std::atomic<bool> over;
std::vector<std::thread> threads;

timespec after_nap(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  time.tv_nsec += kNapSpan.tv_nsec;
  return {time.tv_sec + time.tv_nsec / 1'000'000'000, time.tv_nsec % 1'000'000'000};
}

void keep_napping(const char* name, const std::function<bool()>& timed_out) {
  threads.emplace_back([=] {
    while (!over) {
      const auto start = Clock::now();
      if (!timed_out()) FAIL("%s did not time out: errno %d", name, errno);
      if (Clock::now() - start < kNap) FAIL("%s ended early", name);
    }
  });
}

void start_sleepers() {
  keep_napping("usleep", [] { return usleep(kNapMs * 1000) == 0; });
  keep_napping("nanosleep", [] { return nanosleep(&kNapSpan, nullptr) == 0; });
  keep_napping("clock_nanosleep", [] {
    const timespec end = after_nap(CLOCK_MONOTONIC);
    return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr) == 0;
  });
  keep_napping("poll", [] { return poll(nullptr, 0, kNapMs) == 0; });
  keep_napping("ppoll", [] { return ppoll(nullptr, 0, &kNapSpan, nullptr) == 0; });
  keep_napping("pselect", [] { return pselect(0, nullptr, nullptr, nullptr, &kNapSpan, nullptr) == 0; });
  keep_napping("select", [] {
    timeval span{0, kNapMs * 1000L};
    return select(0, nullptr, nullptr, nullptr, &span) == 0;
  });
  keep_napping("sigtimedwait", [] {
    sigset_t none;
    sigemptyset(&none);
    return sigtimedwait(&none, nullptr, &kNapSpan) == -1 && errno == EAGAIN;
  });
  keep_napping("sem_clockwait", [] {
    sem_t never;
    sem_init(&never, 0, 0);
    const timespec end = after_nap(CLOCK_MONOTONIC);
    return sem_clockwait(&never, CLOCK_MONOTONIC, &end) == -1 && errno == ETIMEDOUT;
  });
  keep_napping("pthread_cond_timedwait", [] {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_t never;
    pthread_cond_init(&never, &attributes);
    std::mutex mutex;
    const std::lock_guard lock(mutex);
    const timespec end = after_nap(CLOCK_MONOTONIC);
    return pthread_cond_timedwait(&never, mutex.native_handle(), &end) == ETIMEDOUT;
  });
  keep_napping("pthread_cond_clockwait", [] {
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    std::mutex mutex;
    const std::lock_guard lock(mutex);
    const timespec end = after_nap(CLOCK_MONOTONIC);
    int error = 0;
    while (error == 0) error = pthread_cond_clockwait(&never, mutex.native_handle(), CLOCK_MONOTONIC, &end);
    return error == ETIMEDOUT;
  });
  keep_napping("pthread_mutex_clocklock", [] {
    std::mutex mutex;
    const std::lock_guard lock(mutex);
    const timespec end = after_nap(CLOCK_MONOTONIC);
    return pthread_mutex_clocklock(mutex.native_handle(), CLOCK_MONOTONIC, &end) == ETIMEDOUT;
  });
  keep_napping("epoll_pwait2", [] {
    static const int idle = epoll_create1(0);
    epoll_event event{};
    return epoll_pwait2(idle, &event, 1, &kNapSpan, nullptr) == 0;
  });
  keep_napping("a future", [] {
    std::promise<void> never;
    return never.get_future().wait_for(kNap) == std::future_status::timeout;
  });
}

void wait_for_the_end(const std::function<void()>& wait) {
  threads.emplace_back([=] {
    wait();
    CHECK(over);
  });
}

}  // namespace

int main() {
  test_init_thread(MPI_THREAD_FUNNELED);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  start_sleepers();

  int ends[2];
  CHECK_EQ(pipe(ends), 0);
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  std::mutex held;
  std::mutex mutex;
  std::condition_variable changed;
  held.lock();
  std::thread signal_waiter([&] {
    CHECK_EQ(sigwaitinfo(&all, nullptr), SIGURG);
    CHECK(over);
  });
  const pthread_t signal_waiter_id = signal_waiter.native_handle();
  wait_for_the_end([&] { signal_waiter.join(); });
  wait_for_the_end([&] { CHECK_EQ(sem_wait(&semaphore), 0); });
  wait_for_the_end([&] { const std::lock_guard lock(held); });
  wait_for_the_end([&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [] { return over.load(); });
  });
  wait_for_the_end([&] {
    char byte = 0;
    CHECK_EQ(read(ends[0], &byte, 1), 1);
  });
  wait_for_the_end([&] {
    pollfd readable{ends[0], POLLIN, 0};
    CHECK_EQ(poll(&readable, 1, -1), 1);
  });

  test_checkpoint();
  test_checkpoint();

  {
    const std::lock_guard lock(mutex);
    over = true;
  }
  changed.notify_all();
  held.unlock();
  sem_post(&semaphore);
  CHECK_EQ(write(ends[1], "ab", 2), 2);
  CHECK_EQ(pthread_kill(signal_waiter_id, SIGURG), 0);
  for (std::thread& thread : threads) thread.join();
  return test_finalize();
}
