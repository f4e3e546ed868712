/* Messages that nobody has asked for yet keep their contents, order, communicator and status, through two
 * checkpoints, and stay ahead of those sent later. On one rank they are all sent to self.
 * test-ranks: 3 1 */
#include <stdlib.h>

#include "mpitest.h"

static const int kSizes[] = {0, 1, 200, 5000, 70000, 1 << 20};
enum { kWave = LENGTH(kSizes), kWaves = 3, kLargest = 1 << 20, kMostSends = 2 * 5 * kWaves * kWave };

static MPI_Comm comms[2];
static MPI_Request sends[kMostSends];
static char* buffers[kMostSends];
static int sent;
static char inbox[kLargest];

static int seed(int comm, int source, int number) { return (comm * 10 + source) * 100 + number; }
static int tag_of(int number) { return number % 4; }

static void send_wave(int wave) {
  for (int comm = 0; comm < 2; ++comm) {
    int rank = 0;
    MPI_Comm_rank(comms[comm], &rank);
    for (int i = 0; i < kWave * world_size; ++i, ++sent) {
      const int number = wave * kWave + i % kWave;
      const int size = kSizes[i % kWave];
      buffers[sent] = test_allocate(size);
      test_fill(buffers[sent], size, seed(comm, rank, number));
      MPI_Isend(buffers[sent], size, MPI_BYTE, i / kWave, tag_of(number), comms[comm], &sends[sent]);
    }
  }
}

static void check_message(const MPI_Status* status, int comm, int source, int number) {
  CHECK_STATUS(status, source, tag_of(number), MPI_BYTE, kSizes[number % kWave]);
  CHECK(test_holds(inbox, kSizes[number % kWave], seed(comm, source, number)));
}

/* Takes the messages with one tag from behind the others, from the last source first. */
static void receive_by_tag(int comm, int tag, int first, int end) {
  for (int source = world_size - 1; source >= 0; --source) {
    for (int number = first; number < end; ++number) {
      if (tag_of(number) != tag) continue;
      MPI_Status status;
      MPI_Recv(inbox, kLargest, MPI_BYTE, source, tag, comms[comm], &status);
      check_message(&status, comm, source, number);
    }
  }
}

static void receive_rest_by_wildcards(int comm, int tag_taken) {
  int next[5] = {0};
  for (int i = 0; i < kWaves * kWave * world_size; ++i) {
    if (tag_of(i / world_size) == tag_taken) continue;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Irecv(inbox, kLargest, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[comm], &request);
    MPI_Wait(&request, &status);
    int* number = &next[status.MPI_SOURCE];
    if (tag_of(*number) == tag_taken) ++*number;
    check_message(&status, comm, status.MPI_SOURCE, (*number)++);
  }
}

int main(void) {
  test_init();
  comms[0] = MPI_COMM_WORLD;
  comms[1] = test_reversed_world();
  send_wave(0);
  test_checkpoint();
  receive_by_tag(1, 3, 0, kWave);
  send_wave(1);
  test_checkpoint();
  send_wave(2);
  receive_by_tag(1, 3, kWave, kWaves * kWave);
  receive_rest_by_wildcards(1, 3);
  receive_rest_by_wildcards(0, -1);

  MPI_Waitall(sent, sends, MPI_STATUSES_IGNORE);
  for (int comm = 0; comm < 2; ++comm) {
    int more = 1;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[comm], &more, MPI_STATUS_IGNORE);
    CHECK(!more);
  }
  for (int i = 0; i < sent; ++i) free(buffers[i]);
  MPI_Comm_free(&comms[1]);
  return test_finalize();
}
