/* Rank 0 makes no MPI call while its peers are inside each collective, or have left it. Each has a pair
 * with it, so that one checkpoint finds four of them.
 * test-ranks: 5 */
#include "collectives.h"

enum { kPeers = 4 };

/* Of rank 0 and each peer. In the first rank 0 is the root, and in the second the peer is. */
static MPI_Comm pairs[2][kPeers + 1];

static int points; /* so that no two rounds have the same data */

static void make_pairs(void) {
  for (int peer = 1; peer <= kPeers; ++peer) {
    const int colour = world_rank == 0 || world_rank == peer ? 0 : MPI_UNDEFINED;
    for (int side = 0; side < 2; ++side) {
      MPI_Comm_split(MPI_COMM_WORLD, colour, side == 0 ? -world_rank : world_rank, &pairs[side][peer]);
      if (colour == 0) test_exercise(pairs[side][peer]);
    }
  }
}

static void run_from(int root, collective_kind kind, MPI_Comm comm, collective_form form) {
  collective c;
  collective_describe(&c, kind, comm);
  c.root = root;
  collective_fill(&c, 2 * points + (int)form);
  collective_call(&c, form);
  MPI_Wait(&c.request, MPI_STATUS_IGNORE);
  collective_check(&c);
}

static void run(collective_kind kind, MPI_Comm comm, collective_form form) { run_from(1, kind, comm, form); }

/* The peer's part in each of these ends without rank 0, while MPI has room for its messages. */
static void run_all_that_are_left(int peer) {
  for (collective_form form = BLOCKING; form <= NONBLOCKING; ++form) {
    run_from(0, BCAST, pairs[0][peer], form);
    run(GATHER, pairs[0][peer], form);
    run_from(0, SCATTER, pairs[0][peer], form);
    run_from(0, GATHERV, pairs[1][peer], form);
    run_from(0, SCATTERV, pairs[0][peer], form);
    run(REDUCE, pairs[0][peer], form);
  }
}

/* Then the peer is inside the collective, or else in the barrier. */
static void run_one(int number, int peer) {
  static const collective_kind kWaitedForByRoot[kPeers] = {GATHER, GATHERV, REDUCE, SCAN_IN_PLACE};
  const bool is_root = number >= COLLECTIVE_KINDS;
  MPI_Comm comm = pairs[is_root][peer];
  run(is_root ? kWaitedForByRoot[number % kPeers] : (collective_kind)number, comm, BLOCKING);
  MPI_Barrier(comm);
}

static void point(int straggler) {
  if (world_rank == straggler) {
    test_checkpoint();
  } else {
    test_pass();
  }
}

static void straggle_on_pairs(int first) {
  point(0);
  if (first == 0) point(0); /* what was issued again is saved again */
  for (int peer = 1; peer <= kPeers; ++peer) {
    if (world_rank != 0 && world_rank != peer) continue;
    run_all_that_are_left(peer);
    run_one(first + peer - 1, peer);
  }
}

/* The peers have combined each other's input by then, or have passed it on. */
static void straggle_on_world(collective_kind kind, collective_form form, int straggler) {
  point(straggler);
  run_from(0, BCAST, MPI_COMM_WORLD, BLOCKING);
  run(kind, MPI_COMM_WORLD, form);
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Ranks that have freed the communicator, and are in MPI_Finalize, still owe their parts. */
static void straggle_at_the_end(void) {
  point(0);
  for (int peer = 1; peer <= kPeers; ++peer) {
    if (world_rank != 0 && world_rank != peer) continue;
    run_all_that_are_left(peer);
    for (int side = 0; side < 2; ++side) MPI_Comm_free(&pairs[side][peer]);
  }
}

int main(void) {
  test_init();
  CHECK_EQ(world_size, kPeers + 1);
  make_pairs();
  for (int first = 0; first <= COLLECTIVE_KINDS; first += kPeers, ++points) {
    straggle_on_pairs(first);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  straggle_on_world(ALLREDUCE_IN_PLACE, BLOCKING, 3);
  straggle_on_world(ALLREDUCE_IN_PLACE, NONBLOCKING, 3);
  straggle_on_world(SCAN_IN_PLACE, BLOCKING, 3);
  straggle_at_the_end();
  return test_finalize();
}
