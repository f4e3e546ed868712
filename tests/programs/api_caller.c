/* api_caller SCENARIO: calls <ckptpmpi/ckptpmpi.h> for tests/system/api.py, and prints what it returns. */
#include <ckptpmpi/ckptpmpi.h>
#include <stdio.h>
#include <string.h>

#include "mpitest.h"

/* The others wait for the caller in a collective. */
static void from_last_rank(void) {
  if (world_rank == world_size - 1) printf("rank %d got %d\n", world_rank, ckpt_checkpoint());
  fflush(stdout);
  int sum = 0;
  MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, world_size * (world_size - 1) / 2);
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
  test_init();
  if (strcmp(argv[1], "one") == 0) from_last_rank();
  if (strcmp(argv[1], "section") == 0) in_section();
  test_meet();
  return test_finalize();
}
