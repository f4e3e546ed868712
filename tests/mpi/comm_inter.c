/* Intercommunicators, and what is made from them, keep both groups, their messages and their collectives.
 * test-ranks: 5 2
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include "mpitest.h"

enum { kInters = 4 };

static int side;

/* Rank r of a side is world rank 2r + side. */
static MPI_Comm join_sides(void) {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, side, 0, &own);
  MPI_Intercomm_create(own, 0, MPI_COMM_WORLD, 1 - side, 9, &inter);
  MPI_Comm_free(&own);
  return inter;
}

static int remote_size(void) { return (world_size + side) / 2; }

static int remote_sum(void) { return remote_size() * (remote_size() - side); }

static void use_collectives(MPI_Comm inter) {
  int sum = -1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, inter, &request);
  int value = world_rank == 1 ? 77 : 0;
  const int root_of_odd_side = world_rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
  MPI_Bcast(&value, 1, MPI_INT, side == 1 ? root_of_odd_side : 0, inter);
  CHECK_EQ(value, side == 0 || world_rank == 1 ? 77 : 0);
  int remote[3];
  MPI_Allgather(&world_rank, 1, MPI_INT, remote, 1, MPI_INT, inter);
  for (int i = 0; i < remote_size(); ++i) CHECK_EQ(remote[i], 2 * i + 1 - side);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(sum, remote_sum());
}

static void check_groups_and_messages(MPI_Comm inter, int tag) {
  int answer = 0;
  MPI_Comm_test_inter(inter, &answer);
  CHECK(answer);
  MPI_Comm_rank(inter, &answer);
  CHECK_EQ(answer, world_rank / 2);
  MPI_Comm_remote_size(inter, &answer);
  CHECK_EQ(answer, remote_size());
  MPI_Group remote = MPI_GROUP_NULL;
  MPI_Comm_remote_group(inter, &remote);
  MPI_Group_rank(remote, &answer);
  CHECK_EQ(answer, MPI_UNDEFINED);
  MPI_Group_free(&remote);
  for (int i = 0; i < remote_size(); ++i) {
    MPI_Status status;
    MPI_Recv(&answer, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, inter, &status);
    CHECK_STATUS(&status, answer / 2, tag, MPI_INT, 1);
    CHECK_EQ(answer % 2, 1 - side);
  }
}

int main(void) {
  test_init();
  side = world_rank % 2;
  MPI_Comm inters[kInters] = {join_sides(), join_sides()};
  MPI_Comm_dup(inters[0], &inters[2]);
  MPI_Comm_split(inters[0], 0, 0, &inters[3]);
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Intercomm_merge(inters[1], side == 0, &merged);
  MPI_Request sends[kInters * 3];
  for (int i = 0; i < kInters * remote_size(); ++i) {
    MPI_Issend(&world_rank, 1, MPI_INT, i / kInters, i % kInters, inters[i % kInters], &sends[i]);
  }
  int sum = -1;
  MPI_Request open = MPI_REQUEST_NULL;
  MPI_Iallreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, inters[0], &open);

  test_checkpoint();
  CHECK(test_stays_open(&sends[0]));
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kInters; ++i) check_groups_and_messages(inters[i], i);
  MPI_Waitall(kInters * remote_size(), sends, MPI_STATUSES_IGNORE);
  MPI_Wait(&open, MPI_STATUS_IGNORE);
  CHECK_EQ(sum, remote_sum());
  int rank = -1;
  MPI_Comm_rank(merged, &rank);
  CHECK_EQ(rank, world_rank / 2 + (side == 0 ? remote_size() : 0));

  test_storm_begin();
  do {
    for (int i = 0; i < kInters; ++i) use_collectives(inters[i]);
    test_exercise(merged);
    MPI_Comm_free(&inters[1]);
    inters[1] = join_sides();
  } while (test_storm_lasts());
  for (int i = 0; i < kInters; ++i) MPI_Comm_free(&inters[i]);
  MPI_Comm_free(&merged);
  return test_finalize();
}
