/* A program that never calls MPI_Init: its session, groups and communicators survive.
 * test-ranks: 3
 * test-mpi-version: 4 */
#include "mpitest.h"

static MPI_Comm comm_of(MPI_Session session, const char* set, const char* tag) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  CHECK_EQ(MPI_Group_from_session_pset(session, set, &group), MPI_SUCCESS);
  CHECK_EQ(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm), MPI_SUCCESS);
  MPI_Group_free(&group);
  return comm;
}

int main(void) {
  MPI_Session session = MPI_SESSION_NULL;
  CHECK_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
  MPI_Comm comms[3] = {comm_of(session, "mpi://WORLD", "first"), comm_of(session, "mpi://SELF", "own")};
  int rank = -1;
  int size = 0;
  MPI_Comm_rank(comms[0], &rank);
  MPI_Comm_size(comms[0], &size);
  test_begin(rank, size);
  int sets = 0;
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Isend(&rank, 1, MPI_INT, next_rank, 0, comms[0], &send);

  test_checkpoint();
  int answer = -1;
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &answer);
  CHECK_EQ(answer, sets);
  MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[0], MPI_STATUS_IGNORE);
  CHECK_EQ(answer, previous_rank);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  comms[2] = comm_of(session, "mpi://WORLD", "second");
  for (int i = 0; i < LENGTH(comms); ++i) {
    test_exercise(comms[i]);
    MPI_Comm_free(&comms[i]);
  }
  CHECK_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
  CHECK(session == MPI_SESSION_NULL);
  test_end();
  return 0;
}
