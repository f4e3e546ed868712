/* Partitioned transfers survive idle, half ready and fully ready. They match in the order of their creation,
 * and never with ordinary messages.
 * test-ranks: 2
 * test-mpi-version: 4 */
#include "mpitest.h"

enum { kIdle, kHalfReady, kAllReady, kChannels };
enum { kPartitions = 4, kEach = 5000, kTag = 3 };

typedef struct {
  MPI_Request requests[2];
  char out[kPartitions][kEach], in[kPartitions][kEach];
} channel;

static channel channels[kChannels];

static int seed(const channel* c, int rank, int round, int partition) {
  return (((int)(c - channels) * 10 + rank) * 10 + round) * 10 + partition;
}

static void make_ready(channel* c, int round, int first, int last) {
  for (int p = first; p <= last; ++p) test_fill(c->out[p], kEach, seed(c, world_rank, round, p));
  MPI_Pready(last, c->requests[0]);
  if (round % 2) {
    MPI_Pready_range(first, last - 1, c->requests[0]);
  } else {
    for (int p = first; p < last; ++p) MPI_Pready_list(1, &p, c->requests[0]);
  }
}

static void finish(channel* c, int round) {
  for (int arrived = 0; !arrived;) MPI_Parrived(c->requests[1], 0, &arrived);
  CHECK(test_holds(c->in[0], kEach, seed(c, previous_rank, round, 0)));
  MPI_Waitall(2, c->requests, MPI_STATUSES_IGNORE);
  for (int p = 0; p < kPartitions; ++p) CHECK(test_holds(c->in[p], kEach, seed(c, previous_rank, round, p)));
}

static void exchange_on_all(int round) {
  for (channel* c = channels; c < channels + kChannels; ++c) {
    MPI_Startall(2, c->requests);
    make_ready(c, round, 0, kPartitions - 1);
    finish(c, round);
  }
}

int main(void) {
  test_init();
  for (channel* c = channels; c < channels + kChannels; ++c) {
    MPI_Psend_init(c->out, kPartitions, kEach, MPI_BYTE, next_rank, kTag, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &c->requests[0]);
    MPI_Precv_init(c->in, kPartitions / 2, 2 * kEach, MPI_BYTE, previous_rank, kTag, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &c->requests[1]);
  }
  int ordinary = -1;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  MPI_Irecv(&ordinary, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
  exchange_on_all(0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Startall(2, channels[kHalfReady].requests);
  MPI_Startall(2, channels[kAllReady].requests);
  make_ready(&channels[kHalfReady], 1, 0, 1);
  make_ready(&channels[kAllReady], 1, 0, kPartitions - 1);

  test_checkpoint();
  CHECK(test_stays_open(&channels[kHalfReady].requests[1]));
  MPI_Barrier(MPI_COMM_WORLD);
  make_ready(&channels[kHalfReady], 1, 2, kPartitions - 1);
  finish(&channels[kAllReady], 1);
  finish(&channels[kHalfReady], 1);
  exchange_on_all(2);
  MPI_Send(&world_rank, 1, MPI_INT, next_rank, kTag, MPI_COMM_WORLD);
  MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
  CHECK_EQ(ordinary, previous_rank);
  for (int i = 0; i < 2 * kChannels; ++i) MPI_Request_free(&channels[i / 2].requests[i % 2]);
  return test_finalize();
}
