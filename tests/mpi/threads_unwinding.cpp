// The program's own C++ run-time unwinds through the library's frames, which have another: it cancels threads
// that wait in interposed calls, and throws from callbacks. The program's operator new serves only the
// program.
// test-ranks: 1
// test-modes: continue restart
#include <ftw.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <stdexcept>

#include "mpitest.h"

namespace {

std::atomic<int> alive;
std::atomic<int> allocations;
std::array<int, 2> silent_pipe;

struct Alive {
  Alive() { ++alive; }
  Alive(const Alive&) = delete;
  Alive& operator=(const Alive&) = delete;
  ~Alive() { --alive; }
};

void in_read() {
  char byte = 0;
  CHECK_EQ(read(silent_pipe[0], &byte, 1), 1);
}

void in_poll() { poll(nullptr, 0, -1); }

void in_sleep() {
  const timespec never{1L << 30, 0};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &never, nullptr);
}

void* wait_in(void* wait) {
  const Alive until_cancelled;
  reinterpret_cast<void (*)()>(wait)();
  return nullptr;
}

void cancel_waiters(bool across_checkpoint) {
  const std::array waits{in_read, in_poll, in_sleep};
  std::array<pthread_t, waits.size()> threads{};
  for (std::size_t i = 0; i < waits.size(); ++i)
    CHECK_EQ(pthread_create(&threads[i], nullptr, wait_in, reinterpret_cast<void*>(waits[i])), 0);
  while (alive != static_cast<int>(waits.size())) sched_yield();
  if (across_checkpoint) test_checkpoint();
  for (const pthread_t thread : threads) {
    void* result = nullptr;
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(pthread_join(thread, &result), 0);
    CHECK(result == PTHREAD_CANCELED);
  }
  CHECK_EQ(alive, 0);
}

template <class Call>
void expect_throw(Call call) {
  try {
    const Alive until_thrown;
    call();
  } catch (const std::domain_error&) {
    CHECK_EQ(alive, 0);
    CHECK_EQ(std::uncaught_exceptions(), 0);
    return;
  }
  FAIL("nothing was thrown");
}

void throw_for_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { throw std::domain_error("MPI"); }

void throw_from_callbacks() {
  expect_throw([] {
    ftw(
        ".", [](const char*, const struct stat*, int) -> int { throw std::domain_error("ftw"); }, 1);
  });
  MPI_Errhandler thrower = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(throw_for_error, &thrower);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, thrower);
  MPI_Errhandler_free(&thrower);
  expect_throw([] { MPI_Send(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_SELF); });
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  return test_allocate(size);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

int main() {
  CHECK_EQ(pipe(silent_pipe.data()), 0);
  cancel_waiters(false);
  test_init_thread(MPI_THREAD_FUNNELED);
  throw_from_callbacks();
  cancel_waiters(true);
  throw_from_callbacks();
  const int before = allocations;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_free(&copy);
  CHECK_EQ(allocations, before);
  test_checkpoint();
  return test_finalize();
}
