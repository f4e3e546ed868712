/* MPI_Comm_spawn works, and the child, which inherits the settings, keeps out of the job's directory. A
 * checkpoint is refused by name while they are connected. Debian's MPICH cannot spawn.
 * test-ranks: 1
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
  test_begin(0, 1);
  MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
  test_checkpoint_refused("MPI_Comm_spawn");
  exchange_and_part(&other, 1, 2);
  test_checkpoint();
  return test_finalize();
}
