/* Point-to-point traffic of mixed sizes and modes, with no collective, at arbitrary moments.
 * test-ranks: 3 2 */
#include "mpitest.h"

static const int kSizes[] = {4, 100, 3000, 40000, 300000};
enum { kWindow = 4, kLargest = 300000, kGoOn = 1, kLastRound = 2 };

static char outbox[kWindow][kLargest];
static char inbox[kLargest];

static int size_of(int number) { return kSizes[number % LENGTH(kSizes)]; }

static int receive(int number) {
  MPI_Status status;
  MPI_Request request = MPI_REQUEST_NULL;
  if (number % 3 == 0) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  if (number % 2 == 0) {
    MPI_Recv(inbox, kLargest, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  } else {
    MPI_Irecv(inbox, kLargest, MPI_BYTE, previous_rank, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, &status);
  }
  CHECK_STATUS(&status, previous_rank, status.MPI_TAG, MPI_BYTE, size_of(number));
  CHECK(test_holds(inbox, size_of(number), number + previous_rank));
  return status.MPI_TAG;
}

static void start_sends(int first, int tag, MPI_Request* sends) {
  for (int i = 0; i < kWindow; ++i) {
    const int number = first + i;
    test_fill(outbox[i], size_of(number), number + world_rank);
    (number % 7 == 0 ? MPI_Issend : MPI_Isend)(outbox[i], size_of(number), MPI_BYTE, next_rank, tag,
                                               MPI_COMM_WORLD, &sends[i]);
  }
}

int main(void) {
  test_init();
  test_storm_begin();
  for (int first = 0, tag = kGoOn; tag == kGoOn; first += kWindow) {
    MPI_Request sends[kWindow];
    if (world_rank == 0) start_sends(first, test_storm_over() ? kLastRound : kGoOn, sends);
    tag = receive(first);
    if (world_rank != 0) start_sends(first, tag, sends);
    for (int i = 1; i < kWindow; ++i) CHECK_EQ(receive(first + i), tag);
    MPI_Waitall(kWindow, sends, MPI_STATUSES_IGNORE);
  }
  return test_finalize();
}
