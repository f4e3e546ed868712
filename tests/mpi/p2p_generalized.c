/* A generalized request keeps its state, and a checkpoint runs none of its callbacks.
 * test-ranks: 1 */
#include "mpitest.h"

enum { kCompletedBefore, kCompletedAfter, kCancelledAfter, kRequests };

typedef struct {
  int tag, queries, frees, cancels;
} state;

static int query(void* extra, MPI_Status* status) {
  state* s = extra;
  ++s->queries;
  status->MPI_SOURCE = 0;
  status->MPI_TAG = s->tag;
  MPI_Status_set_elements(status, MPI_INT, 5 + s->tag);
  MPI_Status_set_cancelled(status, s->cancels > 0);
  return MPI_SUCCESS;
}

static int release(void* extra) {
  ++((state*)extra)->frees;
  return MPI_SUCCESS;
}

static int cancel(void* extra, int complete) {
  CHECK(!complete);
  ++((state*)extra)->cancels;
  return MPI_SUCCESS;
}

int main(void) {
  test_init();
  state states[kRequests];
  MPI_Request requests[kRequests];
  for (int i = 0; i < kRequests; ++i) {
    states[i] = (state){.tag = i};
    MPI_Grequest_start(query, release, cancel, &states[i], &requests[i]);
  }
  MPI_Grequest_complete(requests[kCompletedBefore]);

  test_checkpoint();
  for (int i = 0; i < kRequests; ++i) CHECK_EQ(states[i].queries + states[i].frees + states[i].cancels, 0);
  CHECK(test_stays_open(&requests[kCompletedAfter]));
  MPI_Grequest_complete(requests[kCompletedAfter]);
  MPI_Cancel(&requests[kCancelledAfter]);
  MPI_Grequest_complete(requests[kCancelledAfter]);

  MPI_Status statuses[kRequests];
  MPI_Waitall(kRequests, requests, statuses);
  for (int i = 0; i < kRequests; ++i) {
    CHECK(states[i].queries >= 1 && states[i].frees == 1 && requests[i] == MPI_REQUEST_NULL);
    CHECK_EQ(states[i].cancels, i == kCancelledAfter);
    if (i != kCancelledAfter) CHECK_STATUS(&statuses[i], 0, i, MPI_INT, 5 + i);
  }
  int cancelled = 0;
  MPI_Test_cancelled(&statuses[kCancelledAfter], &cancelled);
  CHECK(cancelled);
  return test_finalize();
}
