/* Each wait and test call handles a mixture of null, inactive, finished and open requests after a checkpoint.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kNull, kInactive, kMatchedBefore, kSend, kFromDrained, kOpen, kRequests };
enum { kWaitall, kTestall, kWaitany, kTestany, kWaitsome, kTestsome, kWait, kTest, kWays };

typedef struct {
  MPI_Comm comm;
  MPI_Request requests[kRequests];
  MPI_Status statuses[kRequests];
  int values[kRequests];
  int completions[kRequests];
} mixture;

static void post(mixture* m, int which) {
  MPI_Irecv(&m->values[which], 1, MPI_INT, MPI_ANY_SOURCE, which, m->comm, &m->requests[which]);
}

static void send_to(mixture* m, int which) { MPI_Send(&which, 1, MPI_INT, next_rank, which, m->comm); }

static void prepare(mixture* m) {
  MPI_Comm_dup(MPI_COMM_WORLD, &m->comm);
  m->requests[kNull] = MPI_REQUEST_NULL;
  MPI_Recv_init(&m->values[kInactive], 1, MPI_INT, previous_rank, 0, m->comm, &m->requests[kInactive]);
  post(m, kMatchedBefore);
  post(m, kOpen);
  MPI_Barrier(m->comm);
  send_to(m, kMatchedBefore);
  m->values[kSend] = kFromDrained;
  MPI_Isend(&m->values[kSend], 1, MPI_INT, next_rank, kFromDrained, m->comm, &m->requests[kSend]);
}

/* One call of the given way. Returns how many requests it completed, or MPI_UNDEFINED if none was active. */
static int complete_some(mixture* m, int way, int* indices, MPI_Status* statuses) {
  int count = 1;
  if (way == kWaitany) MPI_Waitany(kRequests, m->requests, indices, statuses);
  if (way == kTestany) MPI_Testany(kRequests, m->requests, indices, &count, statuses);
  if (way == kWaitsome) MPI_Waitsome(kRequests, m->requests, &count, indices, statuses);
  if (way == kTestsome) MPI_Testsome(kRequests, m->requests, &count, indices, statuses);
  return count == 1 && indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : count;
}

static void complete_piecemeal(mixture* m, int way) {
  int indices[kRequests];
  MPI_Status statuses[kRequests];
  for (int count = 0; (count = complete_some(m, way, indices, statuses)) != MPI_UNDEFINED;) {
    for (int i = 0; i < count; ++i) {
      m->statuses[indices[i]] = statuses[i];
      ++m->completions[indices[i]];
    }
  }
  for (int i = 0; i < kRequests; ++i) CHECK_EQ(m->completions[i], i > kInactive);
}

static void complete_all(mixture* m, int way) {
  int done = 0;
  if (way == kWaitall) MPI_Waitall(kRequests, m->requests, m->statuses);
  while (way == kTestall && !done) MPI_Testall(kRequests, m->requests, &done, m->statuses);
  for (int i = 0; i < kRequests; ++i) {
    if (way == kWait) MPI_Wait(&m->requests[i], &m->statuses[i]);
    for (done = 0; way == kTest && !done;) MPI_Test(&m->requests[i], &done, &m->statuses[i]);
  }
  CHECK_STATUS(&m->statuses[kNull], MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_INT, 0);
  CHECK_STATUS(&m->statuses[kInactive], MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_INT, 0);
}

static void finish(mixture* m, int way) {
  post(m, kFromDrained);
  int done = 1;
  MPI_Testall(kRequests, m->requests, &done, MPI_STATUSES_IGNORE);
  CHECK(!done);
  for (int i = kInactive; i < kRequests; ++i) CHECK(m->requests[i] != MPI_REQUEST_NULL);
  MPI_Barrier(m->comm);
  send_to(m, kOpen);

  if (way >= kWaitany && way <= kTestsome) {
    complete_piecemeal(m, way);
  } else {
    complete_all(m, way);
  }
  for (int i = kMatchedBefore; i < kRequests; ++i) {
    CHECK(m->requests[i] == MPI_REQUEST_NULL);
    if (i == kSend) continue;
    CHECK_EQ(m->values[i], i);
    CHECK_STATUS(&m->statuses[i], previous_rank, i, MPI_INT, 1);
  }
  CHECK(m->requests[kInactive] != MPI_REQUEST_NULL);
  MPI_Request_free(&m->requests[kInactive]);
  MPI_Comm_free(&m->comm);
}

int main(void) {
  test_init();
  static mixture mixtures[kWays];
  for (int way = 0; way < kWays; ++way) prepare(&mixtures[way]);
  test_checkpoint();
  for (int way = 0; way < kWays; ++way) finish(&mixtures[way], way);
  return test_finalize();
}
