/* A message of more than 2 GiB is in flight. The sender's datatype repeats one block, to spare memory.
 * test-ranks: 2
 * test-modes: restart
 * test-alone: yes
 * test-deadline: 400 */
#include <stdlib.h>
#include <string.h>

#include "mpitest.h"

enum { kBlock = 1 << 20, kBlocks = 2049 };
static char block[kBlock];

static void send_repeated_block(void) {
  MPI_Datatype repeated = MPI_DATATYPE_NULL;
  MPI_Type_create_hvector(kBlocks, kBlock, 0, MPI_BYTE, &repeated);
  MPI_Type_commit(&repeated);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(block, 1, repeated, 1, 0, MPI_COMM_WORLD, &request);
  test_checkpoint();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Type_free(&repeated);
}

static void receive_blocks(void) {
  MPI_Datatype one_block = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(kBlock, MPI_BYTE, &one_block);
  MPI_Type_commit(&one_block);
  test_checkpoint();
  MPI_Status status = {0};
  MPI_Probe(0, 0, MPI_COMM_WORLD, &status);
  CHECK_STATUS(&status, 0, 0, one_block, kBlocks);
  char* all = test_allocate((size_t)kBlocks * kBlock);
  MPI_Recv(all, kBlocks, one_block, 0, 0, MPI_COMM_WORLD, &status);
  MPI_Count bytes = 0;
  MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  CHECK_EQ(bytes, (MPI_Count)kBlocks * kBlock);
  for (size_t i = 0; i < kBlocks; ++i) CHECK(memcmp(all + i * kBlock, block, kBlock) == 0);
  free(all);
  MPI_Type_free(&one_block);
}

int main(void) {
  test_init();
  test_fill(block, kBlock, 1);
  /* MPICH numbers its later types in another way. */
  MPI_Datatype others[40];
  for (int i = 0; i < LENGTH(others); ++i) MPI_Type_contiguous(3, MPI_CHAR, &others[i]);
  if (world_rank == 0) {
    send_repeated_block();
  } else {
    receive_blocks();
  }
  return test_finalize();
}
