/* Probes see messages from before a checkpoint without taking them; a matched probe takes its message out of
 * everyone else's sight, also while its handle is held across checkpoints.
 * test-ranks: 3 1 */
#include "mpitest.h"

enum { kHeldSmall, kHeldLarge, kSeen, kHeldLater, kLast, kMessages };
enum { kLarge = 300000 };

static char outbox[kMessages][kLarge];
static char inbox[kLarge];

static int size_of(int tag) { return tag % 2 ? kLarge : 10 + tag; }

static void check_envelope(const MPI_Status* status, int tag) {
  CHECK_STATUS(status, previous_rank, tag, MPI_BYTE, size_of(tag));
}

static void check_message(const MPI_Status* status, int tag) {
  check_envelope(status, tag);
  CHECK(test_holds(inbox, size_of(tag), previous_rank * 10 + tag));
}

static void check_first_in_sight(int tag) {
  MPI_Status status = {0};
  MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  check_envelope(&status, tag);
  int found = 0;
  MPI_Iprobe(previous_rank, tag, MPI_COMM_WORLD, &found, &status);
  CHECK(found);
  check_envelope(&status, tag);
  MPI_Iprobe(MPI_ANY_SOURCE, tag - 1, MPI_COMM_WORLD, &found, &status);
  CHECK(!found);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, &status);
  CHECK(!found);
}

static MPI_Message take(int tag, bool blocking) {
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status = {0};
  if (blocking) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
  for (int found = blocking; !found;)
    MPI_Improbe(previous_rank, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
  check_envelope(&status, tag);
  return message;
}

static void receive(MPI_Message message, int tag, bool blocking) {
  MPI_Status status = {0};
  if (blocking) {
    MPI_Mrecv(inbox, kLarge, MPI_BYTE, &message, &status);
  } else {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Imrecv(inbox, kLarge, MPI_BYTE, &message, &request);
    MPI_Wait(&request, &status);
  }
  CHECK(message == MPI_MESSAGE_NULL);
  check_message(&status, tag);
}

int main(void) {
  test_init();
  MPI_Request sends[kMessages];
  for (int tag = 0; tag < kMessages; ++tag) {
    test_fill(outbox[tag], size_of(tag), world_rank * 10 + tag);
    MPI_Isend(outbox[tag], size_of(tag), MPI_BYTE, next_rank, tag, MPI_COMM_WORLD, &sends[tag]);
  }
  MPI_Message small = take(kHeldSmall, true);
  MPI_Message large = take(kHeldLarge, false);
  check_first_in_sight(kSeen);
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  check_first_in_sight(kSeen);
  MPI_Status status = {0};
  MPI_Recv(inbox, kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  check_message(&status, kSeen);
  MPI_Message later = take(kHeldLater, false);
  receive(small, kHeldSmall, false);
  MPI_Barrier(MPI_COMM_WORLD);

  test_checkpoint();
  check_first_in_sight(kLast);
  receive(take(kLast, true), kLast, true);
  receive(later, kHeldLater, false);
  receive(large, kHeldLarge, true);
  MPI_Waitall(kMessages, sends, MPI_STATUSES_IGNORE);
  return test_finalize();
}
