/* Times short batches of each operation on two ranks, in turn, until released. Reports the best batch of
 * each. */
#include <stdlib.h>

#include "figure.h"

enum { kWindow = 64, kLarge = 1 << 20 };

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
  double best;
} operation;

int main(void) {
  operation operations[] = {
      {"ping-pong", ping_pong, 1000, 2, 1}, {"allreduce", allreduce, 2000, 1, 1},
      {"broadcast", broadcast, 2000, 1, 1}, {"barrier", barrier, 2000, 1, 1},
      {"window", window, 100, kWindow, 1},  {"large", large_ping_pong, 10, 2, 1},
  };
  test_init();
  CHECK_EQ(world_size, 2);
  test_checkpoint();
  large = aligned_alloc(4096, kLarge);
  test_fill(large, kLarge, world_rank);
  test_storm_begin();
  while (test_storm_lasts()) {
    for (operation* o = operations; o < operations + LENGTH(operations); ++o) {
      const double start = now();
      o->run(o->rounds);
      const double each = largest(now() - start) / o->rounds / o->operations_per_round;
      if (each < o->best) o->best = each;
    }
  }
  for (int i = 0; i < LENGTH(operations); ++i) report(operations[i].name, operations[i].best);
  free(large);
  return test_finalize();
}
