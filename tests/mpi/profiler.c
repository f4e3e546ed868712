/* A PMPI profiler above the library sees the program's calls, each once, and none of the library's own.
 * test-ranks: 2 */
#include "mpitest.h"

static int inits, exchanges, reductions, others;

int MPI_Init(int* argc, char*** argv) {
  ++inits;
  return PMPI_Init(argc, argv);
}

int MPI_Sendrecv_replace(void* buffer, int count, MPI_Datatype type, int dest, int sendtag, int source,
                         int recvtag, MPI_Comm comm, MPI_Status* status) {
  ++exchanges;
  int size = 0;
  PMPI_Comm_size(comm, &size); /* the program's handles are good for PMPI calls too */
  CHECK_EQ(size, world_size);
  return PMPI_Sendrecv_replace(buffer, count, type, dest, sendtag, source, recvtag, comm, status);
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  ++reductions;
  return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Irecv(void* buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  ++others;
  return PMPI_Irecv(buffer, count, type, source, tag, comm, request);
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  ++others;
  return PMPI_Test(request, flag, status);
}

int MPI_Barrier(MPI_Comm comm) {
  ++others;
  return PMPI_Barrier(comm);
}

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  test_exercise(comm);
  MPI_Request send = MPI_REQUEST_NULL;
  PMPI_Isend(&world_rank, 1, MPI_INT, world_rank, 0, comm, &send); /* to the other rank */
  test_checkpoint();
  int value = -1;
  PMPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
  CHECK_EQ(value, previous_rank);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  test_exercise(comm);
  MPI_Comm_free(&comm);
  CHECK_EQ(MPI_Pcontrol(1), MPI_SUCCESS);
  CHECK(inits == 1 && exchanges == 2 && reductions == 2);
  CHECK_EQ(others, 0);
  return test_finalize();
}
