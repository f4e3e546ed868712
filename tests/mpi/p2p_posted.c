/* Receives that are posted at a checkpoint match in the order of their posting, whatever their handles, and
 * those that have matched keep their data and status until they are waited for.
 * test-ranks: 2 5 */
#include "mpitest.h"

enum { kPosted = 8, kMatchedEarly = 3, kTag = 5 };

/* Leaves free handles in a jumbled order, so that a table's order is not the order of posting. */
static void jumble_handles(void) {
  MPI_Request requests[kPosted];
  for (int i = 0; i < kPosted; ++i) MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
  for (int i = 0; i < kPosted; ++i) MPI_Request_free(&requests[i * 3 % kPosted]);
}

static void send_numbers(int first, int end) {
  for (int number = first; number < end; ++number) {
    MPI_Send(&number, 1, MPI_INT, next_rank, kTag, MPI_COMM_WORLD);
  }
}

int main(void) {
  test_init();
  jumble_handles();
  int values[kPosted][2];
  MPI_Request requests[kPosted];
  for (int i = 0; i < kPosted; ++i) {
    values[i][0] = values[i][1] = -1;
    MPI_Irecv(values[i], 2, MPI_INT, i % 2 ? MPI_ANY_SOURCE : previous_rank, i % 3 ? kTag : MPI_ANY_TAG,
              MPI_COMM_WORLD, &requests[i]);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  send_numbers(0, kMatchedEarly);
  for (int complete = 0; !complete;) MPI_Request_get_status(requests[0], &complete, MPI_STATUS_IGNORE);

  test_checkpoint();
  CHECK(test_stays_open(&requests[kMatchedEarly]));
  MPI_Barrier(MPI_COMM_WORLD);
  send_numbers(kMatchedEarly, kMatchedEarly + 1);

  test_checkpoint();
  int latest = -1;
  MPI_Request latest_request = MPI_REQUEST_NULL;
  MPI_Irecv(&latest, 1, MPI_INT, previous_rank, kTag, MPI_COMM_WORLD, &latest_request);
  send_numbers(kMatchedEarly + 1, kPosted + 1);
  MPI_Wait(&latest_request, MPI_STATUS_IGNORE);
  CHECK_EQ(latest, kPosted);

  MPI_Status statuses[kPosted];
  MPI_Waitall(kPosted, requests, statuses);
  for (int i = 0; i < kPosted; ++i) {
    CHECK_EQ(values[i][0], i);
    CHECK_EQ(values[i][1], -1);
    CHECK_STATUS(&statuses[i], previous_rank, kTag, MPI_INT, 1);
    CHECK(requests[i] == MPI_REQUEST_NULL);
  }
  return test_finalize();
}
