/* A program that never calls MPI_Init: its session, groups and communicators survive.
 * test-ranks: 3
 * test-mpi-version: 4 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpitest.h"

static MPI_Comm comm_of(MPI_Session session, const char* set, const char* tag) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  CHECK_EQ(MPI_Group_from_session_pset(session, set, &group), MPI_SUCCESS);
  CHECK_EQ(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm), MPI_SUCCESS);
  MPI_Group_free(&group);
  return comm;
}

static MPI_Comm between_first_and_rest(MPI_Comm all) {
  const int first = 0;
  MPI_Group groups[3];
  MPI_Comm_group(all, &groups[2]);
  MPI_Group_incl(groups[2], 1, &first, &groups[0]);
  MPI_Group_excl(groups[2], 1, &first, &groups[1]);
  MPI_Comm inter = MPI_COMM_NULL;
  const int side = world_rank != first;
  MPI_Intercomm_create_from_groups(groups[side], 0, groups[!side], 0, "inter", MPI_INFO_NULL,
                                   MPI_ERRORS_ARE_FATAL, &inter);
  for (int i = 0; i < LENGTH(groups); ++i) MPI_Group_free(&groups[i]);
  return inter;
}

static void check_world_set(MPI_Session session) {
  char text[MPI_MAX_PSET_NAME_LEN] = "";
  int length = sizeof text;
  MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, text);
  CHECK(strcmp(text, "mpi://WORLD") == 0);
  MPI_Info info = MPI_INFO_NULL;
  int found = 0;
  MPI_Session_get_pset_info(session, text, &info);
  MPI_Info_get(info, "mpi_size", sizeof text - 1, text, &found);
  CHECK(found && strtol(text, NULL, 10) == world_size);
  MPI_Info_free(&info);
}

static int noted_error = MPI_SUCCESS;

static void note_error(MPI_Session* session, int* code, ...) {
  (void)session;
  noted_error = *code;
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
  MPI_Comm inter = between_first_and_rest(comms[0]);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Session_create_errhandler(note_error, &handler);
  MPI_Session_set_errhandler(session, handler);
  MPI_Errhandler_free(&handler);
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Isend(&rank, 1, MPI_INT, next_rank, 0, comms[0], &send);

  test_checkpoint();
  int answer = -1;
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &answer);
  CHECK_EQ(answer, sets);
  check_world_set(session);
  MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
  CHECK_EQ(noted_error, MPI_ERR_OTHER);
  const int one = 1;
  MPI_Allreduce(&one, &answer, 1, MPI_INT, MPI_SUM, inter);
  CHECK_EQ(answer, rank == 0 ? size - 1 : 1);
  MPI_Comm_free(&inter);
  MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[0], MPI_STATUS_IGNORE);
  CHECK_EQ(answer, previous_rank);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  comms[2] = comm_of(session, "mpi://WORLD", "second");
  for (int i = 0; i < LENGTH(comms); ++i) {
    test_exercise(comms[i]);
    MPI_Comm_free(&comms[i]);
  }
  if (rank == 1) {
    MPI_Session another = MPI_SESSION_NULL;
    CHECK_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &another), MPI_SUCCESS);
    CHECK_EQ(MPI_Session_finalize(&another), MPI_SUCCESS);
  }
  CHECK_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
  CHECK(session == MPI_SESSION_NULL);
  test_end();
  /* Past the exit handlers, which must not leave the others waiting. MPICH 5 leaves its launcher in one. */
  if (rank == 0 && !test_is_plain_mpich_5()) _exit(0);
  return 0;
}
