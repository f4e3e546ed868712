/* A session may begin after the world model has ended.
 *
 * test-mpi-version: 4.0
 * test-modes: continue restart
 * test-ranks: 2
 */
#include "mpitest.h"

int main(void) {
  test_init();
  test_checkpoint();
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int status = test_finalize();

  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "later", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return count == ranks ? status : 1;
}
