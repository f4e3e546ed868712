// As much MPI as tests/programs/members/world.py needs, under whichever MPI the tests are built for.
#include <mpi.h>
#include <stddef.h>

void world_start(int* rank, int* size) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
}

void world_allgather(const char* own, char* all, int size) {
  MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, MPI_COMM_WORLD);
}

void world_end(void) { MPI_Finalize(); }
