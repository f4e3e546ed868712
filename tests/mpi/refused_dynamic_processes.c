/* Connecting through a port works. A checkpoint is refused by the call's name while the connection lasts,
 * and is taken again afterwards. Debian's MPICH cannot open a port.
 * test-ranks: 2
 * test-mpi: openmpi */
#include "mpitest.h"

int main(void) {
  test_init();
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm connection = MPI_COMM_NULL;
  if (world_rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (world_rank == 0) {
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &connection);
    MPI_Close_port(port);
  } else {
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &connection);
  }
  test_checkpoint_refused("MPI_Comm_");
  int value = world_rank;
  MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, connection, MPI_STATUS_IGNORE);
  CHECK_EQ(value, next_rank);
  MPI_Comm_disconnect(&connection);
  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}
