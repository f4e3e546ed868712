/* A synchronous send completes when the receiving program matches it: not when a checkpoint takes the message
 * off the network, and not when a probe sees it.
 * test-ranks: 3 1 */
#include "mpitest.h"

enum { kByReceive, kByMatchedProbe, kPersistent, kEmpty, kLargeMessage, kSends };
enum { kLarge = 200000 };

static char outbox[kLarge];
static char inbox[kLarge];
static MPI_Comm comm;
static int from, to;

static int size_of(int tag) {
  if (tag == kEmpty) return 0;
  return tag == kLargeMessage ? kLarge : 8;
}

static void match(int tag) {
  MPI_Status status;
  if (tag == kByMatchedProbe) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(MPI_ANY_SOURCE, tag, comm, &message, &status);
    MPI_Mrecv(inbox, kLarge, MPI_BYTE, &message, &status);
  } else {
    MPI_Recv(inbox, kLarge, MPI_BYTE, MPI_ANY_SOURCE, tag, comm, &status);
  }
  CHECK_STATUS(&status, from, tag, MPI_BYTE, size_of(tag));
  CHECK(test_holds(inbox, size_of(tag), from));
}

/* A standard send with the same envelope goes first: matching it must not release the synchronous one. */
static void start_sends(MPI_Request* standard, MPI_Request* sends) {
  MPI_Isend(outbox, size_of(kByReceive), MPI_BYTE, to, kByReceive, comm, standard);
  for (int tag = 0; tag < kSends; ++tag) {
    if (tag == kPersistent) {
      MPI_Ssend_init(outbox, size_of(tag), MPI_BYTE, to, tag, comm, &sends[tag]);
      MPI_Start(&sends[tag]);
    } else {
      MPI_Issend(outbox, size_of(tag), MPI_BYTE, to, tag, comm, &sends[tag]);
    }
  }
}

static void check_open_from(int first, MPI_Request* sends) {
  MPI_Barrier(comm);
  for (int tag = first; tag < kSends; ++tag) CHECK(test_stays_open(&sends[tag]));
  MPI_Barrier(comm);
}

int main(void) {
  test_init();
  comm = test_reversed_world();
  from = world_size - 1 - previous_rank;
  to = world_size - 1 - next_rank;
  test_fill(outbox, kLarge, world_size - 1 - world_rank);
  MPI_Request standard = MPI_REQUEST_NULL;
  MPI_Request sends[kSends];
  start_sends(&standard, sends);

  test_checkpoint();
  match(kByReceive);
  MPI_Wait(&standard, MPI_STATUS_IGNORE);
  MPI_Probe(from, kByReceive, comm, MPI_STATUS_IGNORE);
  check_open_from(0, sends);
  match(kByReceive); /* the sender learns of this one only after the next checkpoint */

  test_checkpoint();
  MPI_Wait(&sends[kByReceive], MPI_STATUS_IGNORE);
  for (int tag = kByMatchedProbe; tag < kSends; ++tag) {
    check_open_from(tag, sends);
    match(tag);
    MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&sends[kPersistent]);
  MPI_Comm_free(&comm);
  return test_finalize();
}
