/* Buffered messages survive, the attached buffer is still attached, and a ready send finds the receive that
 * was posted before the checkpoint.
 * test-ranks: 3 */
#include <string.h>

#include "mpitest.h"

enum { kBytes = 100000, kForms = 3, kReadyTag = 100 };

static char attached[2 * kForms * (kBytes + MPI_BSEND_OVERHEAD)];
static char outbox[kBytes];
static char inbox[kForms][kBytes];

/* Each form returns, or completes, with no help from the receiver, and the buffer may then be reused. */
static void send_buffered(int first_tag, MPI_Request* persistent) {
  for (int form = 0; form < kForms; ++form) {
    test_fill(outbox, kBytes, world_rank * 10 + first_tag + form);
    MPI_Request request = *persistent;
    if (form == 0) MPI_Bsend(outbox, kBytes, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD);
    if (form == 1) MPI_Ibsend(outbox, kBytes, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD, &request);
    if (form == 2) MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  memset(outbox, 0, kBytes);
}

static void send_ready(void) {
  MPI_Request requests[2];
  test_fill(outbox, kBytes, world_rank);
  MPI_Rsend(outbox, kBytes, MPI_BYTE, next_rank, kReadyTag, MPI_COMM_WORLD);
  MPI_Irsend(outbox, kBytes, MPI_BYTE, next_rank, kReadyTag, MPI_COMM_WORLD, &requests[0]);
  MPI_Rsend_init(outbox, kBytes, MPI_BYTE, next_rank, kReadyTag, MPI_COMM_WORLD, &requests[1]);
  MPI_Start(&requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Request_free(&requests[1]);
}

int main(void) {
  test_init();
  MPI_Request ready[kForms];
  for (int i = 0; i < kForms; ++i) {
    MPI_Irecv(inbox[i], kBytes, MPI_BYTE, previous_rank, kReadyTag, MPI_COMM_WORLD, &ready[i]);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Buffer_attach(attached, sizeof attached);
  MPI_Request persistent = MPI_REQUEST_NULL;
  MPI_Bsend_init(outbox, kBytes, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD, &persistent);
  send_buffered(0, &persistent);

  test_checkpoint();
  send_ready();
  MPI_Waitall(kForms, ready, MPI_STATUSES_IGNORE);
  for (int i = 0; i < kForms; ++i) CHECK(test_holds(inbox[i], kBytes, previous_rank));
  send_buffered(kForms, &persistent);
  MPI_Request_free(&persistent);
  for (int i = 0; i < 2 * kForms; ++i) {
    MPI_Recv(inbox[0], kBytes, MPI_BYTE, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(test_holds(inbox[0], kBytes, previous_rank * 10 + i));
  }
  void* detached = NULL;
  int size = 0;
  MPI_Buffer_detach(&detached, &size);
  CHECK(detached == attached);
  CHECK_EQ(size, sizeof attached);
  return test_finalize();
}
