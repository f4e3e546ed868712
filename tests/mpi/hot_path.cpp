// Between checkpoints the library neither allocates nor locks in a send, a receive or a collective. This
// program stands in for malloc and pthread_mutex_lock, and counts the calls that come from the library.
// test-ranks: 2
// test-modes: continue restart
// test-flags: -rdynamic -O2
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "mpitest.h"

namespace {

thread_local bool counting = false;
int allocations = 0;
int locks = 0;

bool is_counted(void* caller) {
  Dl_info place{};
  return counting && ::dladdr(caller, &place) != 0 && std::strstr(place.dli_fname, "libckptpmpi") != nullptr;
}

void communicate(MPI_Comm comm) {
  int out = world_rank;
  int in = -1;
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(&in, 1, MPI_INT, previous_rank, 0, comm, requests.data());
  MPI_Isend(&out, 1, MPI_INT, next_rank, 0, comm, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  MPI_Sendrecv(&out, 1, MPI_INT, next_rank, 0, &in, 1, MPI_INT, previous_rank, 0, comm, MPI_STATUS_IGNORE);
  if (world_rank == 0) MPI_Send(&out, 1, MPI_INT, 1, 0, comm);
  if (world_rank == 1) MPI_Recv(&in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, comm);
  MPI_Iallreduce(&out, &in, 1, MPI_INT, MPI_SUM, comm, requests.data());
  MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  MPI_Bcast(&out, 1, MPI_INT, 0, comm);
  MPI_Barrier(comm);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): glibc's own name for it
extern "C" void* __libc_malloc(std::size_t size);

// MPI's own allocations pass through one function of the library's. So it takes two callers that are its.
extern "C" void* malloc(std::size_t size) noexcept {
  if (is_counted(__builtin_return_address(0))) {
    std::array<void*, 3> frames{};
    ::backtrace(frames.data(), frames.size());
    if (is_counted(frames[2])) ++allocations;
  }
  return __libc_malloc(size);
}

// It must end in a jump. This program counts as the allocator, and a thread that waits in that is not parked.
extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static auto* const next =
      reinterpret_cast<int (*)(pthread_mutex_t*) noexcept>(::dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  if (is_counted(__builtin_return_address(0))) ++locks;
  return next(mutex);
}

int main() {
  test_init();
  counting = true;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  CHECK(allocations > 0 && locks > 0);  // so the counters do see the library
  counting = false;
  test_checkpoint();
  for (int round = 0; round < 200; ++round) {
    if (round == 100) {
      allocations = locks = 0;
      counting = true;
    }
    communicate(comm);
  }
  counting = false;
  CHECK_EQ(allocations, 0);
  CHECK_EQ(locks, 0);
  return test_finalize();
}
