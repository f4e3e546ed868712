/* The large-count forms, and the other calls that MPI 4 added, with operations open at a checkpoint.
 * test-ranks: 3
 * test-mpi-version: 4 */
#include "mpitest.h"

static void add(void* in, void* in_out, MPI_Count* length, MPI_Datatype* type) {
  CHECK(*type == MPI_INT);
  for (MPI_Count i = 0; i < *length; ++i) ((int*)in_out)[i] += ((int*)in)[i];
}

int main(void) {
  test_init();
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create_c(add, 1, &op);
  MPI_Comm copy = MPI_COMM_NULL;
  int posted = -1;
  int exchanged = -1;
  int replaced = world_rank;
  int gathered[3] = {-1, -1, -1};
  const MPI_Count ones[] = {1, 1, 1};
  const MPI_Aint places[] = {2, 1, 0};
  MPI_Request requests[6];
  MPI_Comm_idup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &copy, &requests[0]);
  MPI_Irecv_c(&posted, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Issend_c(&world_rank, 1, MPI_INT, next_rank, 2, MPI_COMM_WORLD, &requests[2]);
  for (int late = 0; late < 2; ++late) {
    if (late) test_checkpoint();
    if (late != (world_rank == 0)) continue;
    MPI_Isendrecv(&world_rank, 1, MPI_INT, next_rank, 3, &exchanged, 1, MPI_INT, previous_rank, 3,
                  MPI_COMM_WORLD, &requests[3]);
    MPI_Isendrecv_replace_c(&replaced, 1, MPI_INT, previous_rank, 4, next_rank, 4, MPI_COMM_WORLD,
                            &requests[4]);
    MPI_Iallgatherv_c(&world_rank, 1, MPI_INT, gathered, ones, places, MPI_INT, MPI_COMM_WORLD, &requests[5]);
  }

  MPI_Send_c(&world_rank, 1, MPI_INT, next_rank, 1, MPI_COMM_WORLD);
  int value = -1;
  MPI_Status status;
  MPI_Recv_c(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &status);
  MPI_Count count = 0;
  MPI_Get_count_c(&status, MPI_INT, &count);
  CHECK(count == 1 && value == previous_rank);
  MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
  CHECK(posted == previous_rank && exchanged == previous_rank && replaced == next_rank);
  CHECK(gathered[0] == 2 && gathered[1] == 1 && gathered[2] == 0);
  MPI_Allreduce_c(&world_rank, &value, 1, MPI_INT, op, copy);
  CHECK_EQ(value, 3);
  MPI_Scatterv_c(gathered, world_rank == 1 ? ones : NULL, world_rank == 1 ? places : NULL, MPI_INT, &value, 1,
                 MPI_INT, 1, copy);
  CHECK_EQ(value, world_rank);
  MPI_Alltoallv_c(MPI_IN_PLACE, NULL, NULL, MPI_INT, gathered, ones, places, MPI_INT, copy);
  CHECK(gathered[0] == world_rank && gathered[2] == world_rank);
  MPI_Reduce_scatter_c(gathered, &value, ones, MPI_INT, MPI_SUM, copy);
  CHECK_EQ(value, 3);
  MPI_Op_free(&op);
  MPI_Comm_free(&copy);
  return test_finalize();
}
