/* scale requests|communicators|messages COUNT: has that many open on each of two ranks at its checkpoint, and
 * then times finishing them. The messages go one way. */
#include <stdlib.h>
#include <string.h>

#include "figure.h"

enum { kTags = 1000 };

static int count;

static double checkpoint(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  test_checkpoint();
  report("stamp", now());
  return now();
}

static void open_requests(void) {
  int* values = test_allocate(count * sizeof(int));
  MPI_Request* requests = test_allocate(count * sizeof(MPI_Request));
  for (int i = 0; i < count; ++i)
    MPI_Irecv(&values[i], 1, MPI_INT, next_rank, i % kTags, MPI_COMM_WORLD, &requests[i]);
  const double start = checkpoint();
  for (int i = 0; i < count; ++i) MPI_Send(&i, 1, MPI_INT, next_rank, i % kTags, MPI_COMM_WORLD);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  report("finish", now() - start);
  for (int i = 0; i < count; ++i) CHECK_EQ(values[i], i);
  free(requests);
  free(values);
}

static void open_communicators(void) {
  MPI_Comm* comms = test_allocate(count * sizeof(MPI_Comm));
  for (int i = 0; i < count; ++i) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  const double start = checkpoint();
  for (int i = 0; i < count; ++i) {
    test_exercise(comms[i]);
    MPI_Comm_free(&comms[i]);
  }
  report("finish", now() - start);
  free(comms);
}

/* Received tag by tag from the last, which is quadratic for a queue that is searched from its head. */
static void open_messages(void) {
  for (int i = 0; i < count && world_rank == 0; ++i)
    MPI_Send(&i, 1, MPI_INT, 1, i / (count / kTags), MPI_COMM_WORLD);
  const double start = checkpoint();
  for (int tag = kTags - 1; tag >= 0 && world_rank == 1; --tag) {
    for (int i = tag * (count / kTags); i < (tag + 1) * (count / kTags); ++i) {
      int value = -1;
      MPI_Recv(&value, 1, MPI_INT, i % 2 ? MPI_ANY_SOURCE : 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK_EQ(value, i);
    }
  }
  report("finish", now() - start);
}

int main(int argc, char** argv) {
  test_init();
  CHECK(argc == 3 && world_size == 2);
  count = (int)strtol(argv[2], NULL, 10);
  if (strcmp(argv[1], "requests") == 0) open_requests();
  if (strcmp(argv[1], "communicators") == 0) open_communicators();
  if (strcmp(argv[1], "messages") == 0) open_messages();
  return test_finalize();
}
