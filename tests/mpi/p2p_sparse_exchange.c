/* Sparse exchange by MPI_Issend and MPI_Ibarrier, at arbitrary moments. If a synchronous send completed
 * before it was matched, a round would end with a message missing.
 * test-ranks: 5
 * test-also-with: CKPT_PROTOCOL=two-phase */
#include <time.h>

#include "mpitest.h"

static bool sends_to(int round, int from, int to) { return (round * 7 + from * 3 + to * 5) % 4 < 2; }

static int receive_if_any(int round) {
  int found = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, round % 2, MPI_COMM_WORLD, &found, &status);
  if (!found) return 0;
  int value = -1;
  MPI_Recv(&value, 1, MPI_INT, status.MPI_SOURCE, round % 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(value, round);
  return 1 << status.MPI_SOURCE;
}

static void exchange(int round) {
  MPI_Request sends[8];
  int count = 0;
  int expected = 0;
  for (int peer = 0; peer < world_size; ++peer) {
    if (sends_to(round, world_rank, peer))
      MPI_Issend(&round, 1, MPI_INT, peer, round % 2, MPI_COMM_WORLD, &sends[count++]);
    if (sends_to(round, peer, world_rank)) expected |= 1 << peer;
  }
  /* One rank is slow to receive, so that checkpoints find messages unmatched. */
  const struct timespec computing = {.tv_nsec = 1000000};
  if (round % world_size == world_rank) nanosleep(&computing, NULL);

  int received = 0;
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int done = 0; !done;) {
    received |= receive_if_any(round);
    if (barrier != MPI_REQUEST_NULL) {
      MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
      continue;
    }
    int all_matched = 0;
    MPI_Testall(count, sends, &all_matched, MPI_STATUSES_IGNORE);
    if (all_matched) MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  }
  CHECK_EQ(received, expected);
}

int main(void) {
  test_init();
  test_storm_begin();
  for (int round = 0; round % 8 != 0 || test_storm_lasts(); ++round) exchange(round);
  return test_finalize();
}
