/* interleavings NAME: the programs of tests/system/interleavings.py, for four ranks.
 *
 * What comes before the first point happens before the gate closes. The test releases the first and the
 * second point while it is closed, and the third after the job has been stopped and resumed. A rank that
 * cannot reach a point until then passes it beforehand. The small broadcasts and reductions here return
 * without their peers. A reduction by a function of the program's cannot be replayed, so the cut waits for
 * the ranks that have yet to call it. */
#include <sched.h>
#include <string.h>

#include <stdlib.h>
#include "mpitest.h"

enum { kValue = 42 };

static MPI_Comm pair; /* ranks 0 and 1, or 2 and 3 */

static void broadcast(MPI_Comm comm) {
  int value = world_rank == 0 ? kValue : 0;
  MPI_Bcast(&value, 1, MPI_INT, 0, comm);
  CHECK_EQ(value, kValue);
}

static MPI_Op own_sum;

static void add(void* left, void* right, int* count, MPI_Datatype* type) {
  CHECK(*count == 1 && *type == MPI_INT);
  *(int*)right += *(int*)left;
}

static void count_ranks(MPI_Comm comm, int root, int ranks) {
  const int one = 1;
  int sum = 0;
  MPI_Reduce(&one, &sum, 1, MPI_INT, own_sum, root, comm);
  CHECK(world_rank != root || sum == ranks);
}

static void tell(int rank) { MPI_Send(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD); }

static void hear(int rank) { MPI_Recv(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void pass_points(int count) {
  for (int i = 0; i < count; ++i) test_pass();
}

/* Leaves rank 1 behind on its pair, and returns with the gate closed. */
static void rank_0_goes_ahead(void) {
  if (world_rank == 0) count_ranks(pair, 1, 2);
  test_meet();
  test_pass();
}

static void rank_1_catches_up(void) {
  if (world_rank == 1) count_ranks(pair, 1, 2);
}

/* Ranks 2 and 3 also make, use and free a communicator behind the closed gate. */
static void message_after_collective(void) {
  rank_0_goes_ahead();
  if (world_rank >= 2) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(pair, &copy);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
  }
  if (world_rank == 2) tell(1);
  if (world_rank == 1) hear(2);
  rank_1_catches_up();
  test_meet();
}

static void nonblocking_beyond_target(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  rank_0_goes_ahead();
  if (world_rank == 2) MPI_Ibarrier(pair, &request);
  if (world_rank == 2) tell(1);
  if (world_rank == 1) hear(2);
  rank_1_catches_up();
  test_meet();
  if (world_rank == 3) MPI_Ibarrier(pair, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void leans_on_broadcast(void) {
  rank_0_goes_ahead();
  if (world_rank == 1) hear(0);
  rank_1_catches_up();
  for (int i = 0; i < 5 && world_rank < 2; ++i) broadcast(pair);
  if (world_rank == 0) tell(1);
  test_meet();
}

/* Rank 0 is inside the reduction before rank 1 votes for the collective that rank 0 has put off. */
static void put_off_before_blocking(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  /* So much input in place is not copied, so the call is firm once started. */
  enum { kInts = 300000 };
  int* sum = test_allocate(kInts * sizeof *sum);
  *sum = world_rank + 1;
  if (world_rank == 3) count_ranks(MPI_COMM_WORLD, 0, 4);
  test_meet();
  if (world_rank == 1) test_meet();
  if (world_rank < 2) MPI_Iallreduce(MPI_IN_PLACE, sum, kInts, MPI_INT, MPI_SUM, pair, &request);
  if (world_rank != 1) test_pass();
  if (world_rank == 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (world_rank != 3) count_ranks(MPI_COMM_WORLD, 0, 4);
  test_meet();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(world_rank >= 2 || *sum == 3);
  free(sum);
}

static void freed_before_peer_arrives(void) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  if (world_rank == 0) count_ranks(copy, 1, 4);
  if (world_rank == 0) MPI_Comm_free(&copy);
  test_meet();
  test_pass();
  if (world_rank != 0) count_ranks(copy, 1, 4);
  if (world_rank == 1) MPI_Comm_free(&copy);
  test_meet();
  if (world_rank >= 2) MPI_Comm_free(&copy);
}

static void finalizing_while_peer_is_behind(void) {
  if (world_rank == 0) {
    count_ranks(pair, 1, 2);
    pass_points(3);
    return;
  }
  test_meet();
  test_pass();
  rank_1_catches_up();
  test_meet();
}

static void two_communicators_at_once(void) {
  MPI_Comm copies[2];
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(MPI_COMM_WORLD, &copies[0], &request);
  if (world_rank == 1) test_meet();
  pass_points(world_rank == 1 ? 1 : 2);
  MPI_Comm_dup(pair, &copies[1]);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  test_meet();
  for (int i = 0; i < 2; ++i) test_exercise(copies[i]);
}

/* From here on, the first point is released when the cut has been announced. */

static void saved_at_the_gate(void) {
  if (world_rank == 0) test_meet();
  pass_points(2);
  if (world_rank != 0) test_meet();
  MPI_Barrier(MPI_COMM_WORLD);
}

static void completes_after_the_cut(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  const int one = 1;
  int sum = 0;
  if (world_rank == 0) {
    MPI_Ireduce(&one, &sum, 1, MPI_INT, own_sum, 1, pair, &request);
    test_meet();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    test_pass();
  }
  test_meet();
  if (world_rank == 1) MPI_Ireduce(&one, &sum, 1, MPI_INT, own_sum, 1, pair, &request);
  test_meet();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(world_rank != 1 || sum == 2);
}

/* The test has the checkpoint given up while rank 0 polls. */
static void put_off_while_polling_a_window(void) {
  int* flag = NULL;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(16 * sizeof *flag, sizeof *flag, MPI_INFO_NULL, pair, &flag, &win);
  MPI_Win_lock_all(0, win);
  *flag = 0;
  MPI_Barrier(pair);
  test_meet();
  MPI_Request barrier = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    MPI_Ibarrier(pair, &barrier);
    test_pass();
    for (; *(volatile int*)flag == 0; sched_yield()) MPI_Win_sync(win);
  } else {
    test_meet();
    MPI_Ibarrier(pair, &barrier);
  }
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);
  const int raised = 1;
  if (world_rank == 1) MPI_Put(&raised, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
  MPI_Win_unlock_all(win);
  MPI_Win_free(&win);
}

/* The first point is released when a lowered cut has been announced. */
static void arrives_after_the_lowered_cut(void) {
  int sum = world_rank + 1;
  if (world_rank == 0) test_meet();
  pass_points(world_rank == 0 ? 1 : 2);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, 10);
}

#define SCENARIO(function) \
  { #function, function }

static const struct {
  const char* name;
  void (*run)(void);
} kScenarios[] = {
    SCENARIO(message_after_collective),
    SCENARIO(nonblocking_beyond_target),
    SCENARIO(leans_on_broadcast),
    SCENARIO(put_off_before_blocking),
    SCENARIO(freed_before_peer_arrives),
    SCENARIO(finalizing_while_peer_is_behind),
    SCENARIO(two_communicators_at_once),
    SCENARIO(saved_at_the_gate),
    SCENARIO(completes_after_the_cut),
    SCENARIO(arrives_after_the_lowered_cut),
    SCENARIO(put_off_while_polling_a_window),
};

int main(int argc, char** argv) {
  test_init();
  CHECK(argc == 2 && world_size == 4);
  MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pair);
  MPI_Comm_set_name(pair, "pair");
  MPI_Op_create(add, 1, &own_sum);
  test_exercise(pair);
  test_exercise(MPI_COMM_WORLD);
  for (int i = 0; i < LENGTH(kScenarios); ++i) {
    if (strcmp(argv[1], kScenarios[i].name) != 0) continue;
    kScenarios[i].run();
    if (kScenarios[i].run != finalizing_while_peer_is_behind) test_exercise(MPI_COMM_WORLD);
    return test_finalize();
  }
  FAIL("no scenario is named %s", argv[1]);
}
