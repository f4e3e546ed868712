/* api_caller SCENARIO: calls <ckptpmpi/ckptpmpi.h> for tests/system/api.py, and prints what it returns. */
#include <ckptpmpi/ckptpmpi.h>
#include <stdio.h>
#include <string.h>

#include "mpitest.h"

static void checkpoint(void) {
  printf("rank %d got %d\n", world_rank, ckpt_checkpoint());
  fflush(stdout);
}

/* The others wait for the caller in a collective. */
static void from_last_rank(void) {
  if (world_rank == world_size - 1) checkpoint();
  int sum = 0;
  MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, world_size * (world_size - 1) / 2);
}

/* Rank 0 has left a broadcast that the caller has yet to enter. */
static void while_behind(void) {
  int value = world_rank;
  if (world_rank == 0) MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (world_rank == 1) checkpoint();
  if (world_rank != 0) MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  CHECK_EQ(value, 0);
}

static void in_section(void) {
  CHECK_EQ(ckpt_section_end(), CKPT_ERR_STATE);
  if (world_rank == 1) {
    CHECK_EQ(ckpt_section_begin(), 0);
    CHECK_EQ(ckpt_section_begin(), 0);
    CHECK_EQ(ckpt_section_end(), 0);
    CHECK_EQ(ckpt_checkpoint(), CKPT_ERR_STATE);
  }
  test_meet();
  if (world_rank == 1) CHECK_EQ(ckpt_section_end(), 0);
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  CHECK(ckpt_checkpoint() < 0);
  test_init();
  if (strcmp(argv[1], "one") == 0) from_last_rank();
  if (strcmp(argv[1], "all") == 0) checkpoint();
  if (strcmp(argv[1], "behind") == 0) while_behind();
  if (strcmp(argv[1], "section") == 0) in_section();
  test_meet();
  const int status = test_finalize();
  CHECK(ckpt_checkpoint() < 0);
  return status;
}
