/* Spawned processes are saved with their parents, with messages in flight and communicators between them.
 * They can leave, and others come. Debian's MPICH cannot spawn. Its Open MPI, also without the library, now
 * and then hangs in a spawn that follows the exit of a spawned process. So a restart lies between the two.
 * test-ranks: 2
 * test-modes: restart
 * test-env: OMPI_MCA_btl_tcp_if_include=lo
 * test-mpi: openmpi */
#include "mpitest.h"

enum { kSpawned = 2 };

static void work_together(MPI_Comm other, bool is_spawned) {
  int rank = 0;
  int size = 0;
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm_rank(other, &rank);
  MPI_Intercomm_merge(other, is_spawned, &all);
  MPI_Comm_size(all, &size);
  const int sent = 10 * is_spawned + rank;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Issend(&sent, 1, MPI_INT, rank, 7, other, &request);
  if (!is_spawned) {
    test_checkpoint();
    test_checkpoint();
  }
  int go = 0;
  if (!is_spawned) MPI_Send(&go, 1, MPI_INT, rank, 8, other);
  if (is_spawned) MPI_Recv(&go, 1, MPI_INT, rank, 8, other, MPI_STATUS_IGNORE);
  int received = -1;
  MPI_Recv(&received, 1, MPI_INT, rank, 7, other, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(received, 10 * !is_spawned + rank);
  int sum = 0;
  MPI_Allreduce(&sent, &sum, 1, MPI_INT, MPI_SUM, all);
  CHECK_EQ(sum, 22);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, 1);
  MPI_Comm_free(&all);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) {
    work_together(other, true);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
  }
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  test_begin(rank, 2);
  for (int generation = 0; generation < 2; ++generation) {
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, kSpawned, MPI_INFO_NULL, 1, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
    work_together(other, false);
    MPI_Comm_disconnect(&other);
    test_checkpoint();
  }
  return test_finalize();
}
