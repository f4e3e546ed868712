/* A message that a checkpoint found in flight fills its receive buffer as any other would, whatever its
 * length, and also where a predefined type has gaps.
 * test-ranks: 2 */
#include <string.h>

#include "mpitest.h"

enum { kLongest = 20, kPairs = 3 };

typedef struct {
  short value;
  int index;
} pair;

static void receive_all(const char* text) {
  MPI_Status status;
  int count = -1;
  for (int length = 0; length <= kLongest; ++length) {
    char in[kLongest + 1];
    memset(in, '.', sizeof in);
    MPI_Recv(in, kLongest, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_CHAR, &count);
    CHECK(count == length && status.MPI_TAG == length && status.MPI_SOURCE == previous_rank);
    CHECK(memcmp(in, text, length) == 0 && in[length] == '.');
  }
  pair pairs[kPairs + 1] = {{0}};
  MPI_Recv(pairs, kPairs + 1, MPI_SHORT_INT, previous_rank, 0, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_SHORT_INT, &count);
  CHECK_EQ(count, kPairs);
  for (int i = 0; i < kPairs; ++i) CHECK(pairs[i].value == i + 1 && pairs[i].index == -i - 1);
  CHECK(pairs[kPairs].value == 0 && pairs[kPairs].index == 0);
}

int main(void) {
  test_init();
  const char text[] = "abcdefghijklmnopqrst";
  const pair pairs[kPairs] = {{1, -1}, {2, -2}, {3, -3}};
  MPI_Request sends[kLongest + 2];
  for (int length = 0; length <= kLongest; ++length)
    MPI_Isend(text, length, MPI_CHAR, next_rank, length, MPI_COMM_WORLD, &sends[length]);
  MPI_Isend(pairs, kPairs, MPI_SHORT_INT, next_rank, 0, MPI_COMM_WORLD, &sends[kLongest + 1]);
  test_checkpoint();
  receive_all(text);
  MPI_Waitall(LENGTH(sends), sends, MPI_STATUSES_IGNORE);
  return test_finalize();
}
