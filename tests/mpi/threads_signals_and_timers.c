/* Queued signals keep their number, order and values, also those for one thread. A thread's CPU clock goes
 * on, its old id still reaches it, and timers that name a thread can be used and made.
 * test-ranks: 1
 * test-modes: plain continue restart */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "mpitest.h"

enum { kQueued = 5, kBusyNanoseconds = 50000000 };

static sigset_t queued_signal;
static sem_t ready, checkpoints_taken, fired;
static pid_t worker_id;

static long long read_clock(clockid_t clock) {
  struct timespec now;
  CHECK_EQ(clock_gettime(clock, &now), 0);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void expect_signals(int first_value) {
  for (int i = 0; i < kQueued; ++i) {
    siginfo_t info;
    CHECK_EQ(sigtimedwait(&queued_signal, &info, &(struct timespec){0}), SIGRTMIN + 1);
    CHECK_EQ(info.si_value.sival_int, first_value + i);
    CHECK_EQ(info.si_pid, getpid());
  }
}

static void* work(void* unused) {
  worker_id = gettid();
  while (read_clock(CLOCK_THREAD_CPUTIME_ID) < kBusyNanoseconds) continue;
  sem_post(&ready);
  sem_wait(&checkpoints_taken);
  CHECK(read_clock(CLOCK_THREAD_CPUTIME_ID) >= kBusyNanoseconds);
  expect_signals(200);
  return unused;
}

static void fire(union sigval value) { sem_post(value.sival_ptr); }

static timer_t make_timer(clockid_t clock) {
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = fire, .sigev_value.sival_ptr = &fired};
  timer_t timer;
  CHECK_EQ(timer_create(clock, &event, &timer), 0);
  return timer;
}

/* The deadline has passed, by the program's clock. */
static void expect_firing(timer_t timer, clockid_t clock) {
  struct itimerspec now = {0};
  clock_gettime(clock, &now.it_value);
  CHECK_EQ(timer_settime(timer, TIMER_ABSTIME, &now, NULL), 0);
  CHECK_EQ(sem_wait(&fired), 0);
}

int main(void) {
  sigemptyset(&queued_signal);
  sigaddset(&queued_signal, SIGRTMIN + 1);
  pthread_sigmask(SIG_BLOCK, &queued_signal, NULL);
  test_init();
  sem_init(&ready, 0, 0);
  sem_init(&checkpoints_taken, 0, 0);
  sem_init(&fired, 0, 0);
  pthread_t worker;
  CHECK_EQ(pthread_create(&worker, NULL, work, NULL), 0);
  sem_wait(&ready);
  clockid_t workers_clock;
  CHECK_EQ(pthread_getcpuclockid(worker, &workers_clock), 0);
  const timer_t on_workers_clock = make_timer(workers_clock);
  for (int i = 0; i < kQueued; ++i) {
    CHECK_EQ(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){.sival_int = 100 + i}), 0);
    CHECK_EQ(pthread_sigqueue(worker, SIGRTMIN + 1, (union sigval){.sival_int = 200 + i}), 0);
    CHECK_EQ(pthread_sigqueue(pthread_self(), SIGRTMIN + 1, (union sigval){.sival_int = i}), 0);
  }

  test_checkpoint();
  test_checkpoint();

  expect_signals(0);
  expect_signals(100);
  CHECK_EQ(sigtimedwait(&queued_signal, NULL, &(struct timespec){0}), -1);
  CHECK(read_clock(workers_clock) >= kBusyNanoseconds);
  CHECK_EQ(tgkill(getpid(), worker_id, 0), 0);
  expect_firing(on_workers_clock, workers_clock);
  expect_firing(make_timer(CLOCK_MONOTONIC), CLOCK_MONOTONIC);
  sem_post(&checkpoints_taken);
  CHECK_EQ(pthread_join(worker, NULL), 0);
  return test_finalize();
}
