/* Times short batches of each operation on two ranks, in turn, until released. Then reports when each batch
 * began and what one operation took. */
#include <stdlib.h>

#include "figure.h"

enum { kWindow = 64, kLarge = 1 << 20, kMostBatches = 100000 };

static char* large;

static void bounce(void* buffer, int bytes) {
  if (world_rank == 0) MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  MPI_Recv(buffer, bytes, MPI_BYTE, next_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (world_rank == 1) MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void ping_pong(int rounds) {
  double value = 0;
  for (int i = 0; i < rounds; ++i) bounce(&value, sizeof value);
}

static void large_ping_pong(int rounds) {
  for (int i = 0; i < rounds; ++i) bounce(large, kLarge);
}

static void allreduce(int rounds) {
  const double own = 1;
  double sum = 0;
  for (int i = 0; i < rounds; ++i) MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void allreduce_in_place(int rounds) {
  double sum = 0;
  for (int i = 0; i < rounds; ++i) MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* The root alternates, or it would run ahead and this would not be a latency. */
static void broadcast(int rounds) {
  double value = 0;
  for (int i = 0; i < rounds; ++i) MPI_Bcast(&value, 1, MPI_DOUBLE, i % 2, MPI_COMM_WORLD);
}

static void barrier(int rounds) {
  for (int i = 0; i < rounds; ++i) MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 0 sends a window of messages, and waits for an empty answer before the next. */
static void window(int rounds) {
  double values[kWindow] = {0};
  MPI_Request requests[kWindow];
  for (int i = 0; i < rounds; ++i) {
    for (int j = 0; j < kWindow; ++j) {
      if (world_rank == 0) MPI_Isend(&values[j], 1, MPI_DOUBLE, 1, 1, MPI_COMM_WORLD, &requests[j]);
      if (world_rank == 1) MPI_Irecv(&values[j], 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, &requests[j]);
    }
    MPI_Waitall(kWindow, requests, MPI_STATUSES_IGNORE);
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD);
  }
}

typedef struct {
  const char* name;
  void (*run)(int rounds);
  int rounds;
  int operations_per_round;
} operation;

static struct {
  const char* name;
  double start, each;
} batches[kMostBatches];

int main(void) {
  const operation operations[] = {
      {"ping-pong", ping_pong, 500, 2},  {"allreduce", allreduce, 1000, 1},
      {"broadcast", broadcast, 1000, 1}, {"barrier", barrier, 1000, 1},
      {"window", window, 50, kWindow},   {"in-place", allreduce_in_place, 1000, 1},
      {"large", large_ping_pong, 4, 2},
  };
  test_init();
  CHECK_EQ(world_size, 2);
  test_checkpoint();
  large = aligned_alloc(4096, kLarge);
  test_fill(large, kLarge, world_rank);
  test_storm_begin();
  int count = 0;
  while (test_storm_lasts()) {
    for (const operation* o = operations; o < operations + LENGTH(operations); ++o, ++count) {
      CHECK(count < kMostBatches);
      batches[count].name = o->name;
      batches[count].start = now();
      o->run(o->rounds);
      batches[count].each = largest(now() - batches[count].start) / o->rounds / o->operations_per_round;
    }
  }
  for (int i = 0; i < count && world_rank == 0; ++i) {
    dprintf(1, "@batch %s %.6f %.6g\n", batches[i].name, batches[i].start, batches[i].each);
  }
  free(large);
  return test_finalize();
}
