/* Alignment that hints ask for, an accumulation whose type starts with an empty block, and a lock that a
 * flush of all targets takes.
 * test-ranks: 2
 * test-modes: continue restart cross */
#include <stdint.h>

#include "mpitest.h"

static void check_alignment(int (*allocate)(MPI_Aint, int, MPI_Info, MPI_Comm, void*, MPI_Win*),
                            const char* key, const char* value, uintptr_t alignment) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value);
  void* base = NULL;
  MPI_Win win = MPI_WIN_NULL;
  allocate(5, 1, info, MPI_COMM_WORLD, &base, &win);
  CHECK_EQ((uintptr_t)base % alignment, 0);
  MPI_Win_free(&win);
  MPI_Info_free(&info);
}

static void accumulate_past_an_empty_block(void) {
  double* sums = NULL;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(2 * sizeof(double), sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &sums, &win);
  sums[0] = sums[1] = 1;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, (int[]){0, 2}, (MPI_Aint[]){0, 0}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
  MPI_Type_commit(&type);
  const double terms[] = {1, 3};
  MPI_Win_fence(0, win);
  MPI_Accumulate(terms, 1, type, next_rank, 0, 1, type, MPI_SUM, win);
  MPI_Win_fence(0, win);
  CHECK(sums[0] == 2 && sums[1] == 4);
  MPI_Type_free(&type);
  MPI_Win_free(&win);
}

/* The lock guards memory outside its window. */
static void use_a_lock_as_a_mutex(void) {
  int unused = 0;
  MPI_Win mutex = MPI_WIN_NULL;
  MPI_Win_create(&unused, sizeof unused, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mutex);
  MPI_Request entered = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, mutex);
    MPI_Irecv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &entered);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 0) {
    test_checkpoint();
    CHECK(test_stays_open(&entered));
  } else {
    test_pass();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, mutex);
    MPI_Win_flush_all(mutex);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  MPI_Win_unlock(0, mutex);
  MPI_Wait(&entered, MPI_STATUS_IGNORE);
  MPI_Win_free(&mutex);
}

int main(void) {
  test_init();
  check_alignment(MPI_Win_allocate_shared, "alloc_shared_noncontig", "true", 16);
  check_alignment(MPI_Win_allocate, "mpi_minimum_memory_alignment", "65536", 65536);
  accumulate_past_an_empty_block();
  use_a_lock_as_a_mutex();
  return test_finalize();
}
