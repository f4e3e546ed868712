/* Making and freeing a million datatypes, requests and communicators leaves memory flat, and a checkpoint can
 * follow.
 * test-ranks: 2
 * test-modes: restart
 * test-alone: yes
 * test-deadline: 400 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpitest.h"

/* Eight bytes for each object would be twice the allowance. */
enum { kObjects = 1000000, kWarmUp = 50000, kAllowedKib = 4096 };

static long resident_kib(void) {
  char text[128] = "";
  FILE* file = fopen("/proc/self/statm", "re");
  CHECK(file != NULL && fgets(text, sizeof text, file) != NULL);
  fclose(file);
  char* second = NULL;
  strtol(text, &second, 10);
  return strtol(second, NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
}

/* Communicators of two ranks cost a round trip to make, so only one in sixteen is such. */
static void make_and_free(int round) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(round % 16 == 0 ? MPI_COMM_WORLD : MPI_COMM_SELF, &comm);
  const int peer = round % 16 == 0 ? next_rank : 0;
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  const int out[2] = {round, round};
  int in[2] = {-1, -1};
  MPI_Request requests[2];
  MPI_Irecv(in, 1, pair, peer, 0, comm, &requests[0]);
  MPI_Isend(out, 1, pair, peer, 0, comm, &requests[1]);
  MPI_Type_free(&pair);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Comm_free(&comm);
  CHECK_EQ(in[1], round);
}

static void make_and_free_persistent_collectives(int count) {
#if MPI_VERSION >= 4
  for (int round = 0; round < count; ++round) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Barrier_init(MPI_COMM_SELF, MPI_INFO_NULL, &request);
    MPI_Request_free(&request);
  }
#endif
  (void)count;
}

int main(void) {
  test_init();
  for (int round = 0; round < kWarmUp; ++round) make_and_free(round);
  const long before = resident_kib();
  for (int round = 0; round < kObjects; ++round) make_and_free(round);
  make_and_free_persistent_collectives(kWarmUp);
  const long growth = resident_kib() - before;
  if (growth > kAllowedKib) FAIL("memory grew by %ld KiB", growth);
  test_checkpoint();
  make_and_free(0);
  return test_finalize();
}
