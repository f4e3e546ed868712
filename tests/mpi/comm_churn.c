/* Checkpoints race with the making and freeing of communicators.
 * test-ranks: 3
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

/* The root may broadcast and free before a peer has arrived. */
static void broadcast_and_free(MPI_Comm* comm, int round) {
  int rank = -1;
  MPI_Comm_rank(*comm, &rank);
  int value = rank == 0 ? round : -1;
  MPI_Bcast(&value, 1, MPI_INT, 0, *comm);
  MPI_Comm_free(comm);
  CHECK_EQ(value, round);
}

static void make_without(int absent, MPI_Comm parent, int round) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group rest = MPI_GROUP_NULL;
  MPI_Comm_group(parent, &all);
  MPI_Group_excl(all, 1, &absent, &rest);
  int rank = MPI_UNDEFINED;
  MPI_Group_rank(rest, &rank);
  if (rank != MPI_UNDEFINED) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_create_group(parent, rest, round % 2, &comm);
    test_exercise(comm);
    broadcast_and_free(&comm, round);
  }
  MPI_Group_free(&rest);
  MPI_Group_free(&all);
}

int main(void) {
  test_init();
  MPI_Comm parent = test_reversed_world();
  test_storm_begin();
  for (int round = 0; test_storm_lasts(); ++round) {
    MPI_Comm successor = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(parent, &successor, &request);
    test_exercise(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    make_without(round % world_size, parent, round);
    make_without(round % world_size, MPI_COMM_WORLD, round);
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(successor, (world_rank + round) % 2, -world_rank, &part);
    broadcast_and_free(&part, round);
    broadcast_and_free(&parent, round);
    parent = successor;
  }
  MPI_Comm_free(&parent);
  return test_finalize();
}
