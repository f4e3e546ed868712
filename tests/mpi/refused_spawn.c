/* A spawn by only some ranks works, and its child keeps out of the job's directory. So does the spawn of a
 * child without the library. A checkpoint is refused by name while they are connected. Debian's MPICH cannot
 * spawn.
 * test-ranks: 2
 * test-env: OMPI_MCA_btl_tcp_if_include=lo
 * test-mpi: openmpi */
#include "mpitest.h"

static void exchange_and_part(MPI_Comm* other, int own, int expected) {
  MPI_Sendrecv_replace(&own, 1, MPI_INT, 0, 0, 0, 0, *other, MPI_STATUS_IGNORE);
  CHECK_EQ(own, expected);
  MPI_Comm_disconnect(other);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) {
    exchange_and_part(&other, 2, 1);
    return MPI_Finalize();
  }
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  test_begin(rank, 2);
  if (rank == 0)
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
  test_checkpoint_refused("MPI_Comm_spawn");

  MPI_Comm bare = MPI_COMM_NULL;
  char* without_library[] = {"-u", "LD_PRELOAD", argv[0], NULL};
  MPI_Comm_spawn("/usr/bin/env", without_library, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &bare,
                 MPI_ERRCODES_IGNORE);
  if (rank == 0) exchange_and_part(&other, 1, 2);
  test_checkpoint_refused("MPI_Comm_spawn");
  rank == 0 ? exchange_and_part(&bare, 1, 2) : (void)MPI_Comm_disconnect(&bare);
  test_checkpoint();
  return test_finalize();
}
