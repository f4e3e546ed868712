/* Messages are in flight to and from ranks that wait inside a collective for a straggler.
 * test-ranks: 3 */
#include <stdlib.h>

#include "mpitest.h"

enum { kLarge = 1 << 20, kSmall = 16 };

int main(void) {
  test_init();
  char* sent = test_allocate(kLarge);
  char* posted = test_allocate(kLarge);
  char* late = test_allocate(kLarge);
  test_fill(sent, kLarge, world_rank);
  MPI_Request requests[4];
  MPI_Irecv(posted, kLarge, MPI_CHAR, previous_rank, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(sent, kLarge, MPI_CHAR, next_rank, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Issend(sent, kSmall, MPI_CHAR, next_rank, 1, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(sent, kLarge, MPI_CHAR, next_rank, 2, MPI_COMM_WORLD, &requests[3]);
  if (world_rank == 0) {
    test_checkpoint();
  } else {
    test_pass();
  }
  int sum = world_rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK_EQ(sum, world_size * (world_size - 1) / 2);

  for (int tag = 1; tag <= 2; ++tag) {
    const int bytes = tag == 1 ? kSmall : kLarge;
    MPI_Status status;
    MPI_Recv(late, kLarge, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_STATUS(&status, previous_rank, tag, MPI_CHAR, bytes);
    CHECK(test_holds(late, bytes, previous_rank));
  }
  MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
  CHECK(test_holds(posted, kLarge, previous_rank));
  free(sent);
  free(posted);
  free(late);
  return test_finalize();
}
