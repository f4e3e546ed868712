/* A PMPI profiler to preload. It counts tests/programs/worker.c's messages, which that sends and receives in
 * equal numbers, so a call that was hidden, doubled or added shows. */
#include <mpi.h>
#include <stdio.h>

static long sends, receives;

int MPI_Isend(const void* buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  ++sends;
  return PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}

int MPI_Recv(void* buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status* status) {
  ++receives;
  return PMPI_Recv(buffer, count, type, source, tag, comm, status);
}

int MPI_Finalize(void) {
  dprintf(1, "profile: %ld sends, %ld receives\n", sends, receives);
  return PMPI_Finalize();
}
