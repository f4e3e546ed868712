/* How the programs here report to bench/run. */
#ifndef BENCH_FIGURE_H
#define BENCH_FIGURE_H

#include <stdio.h>
#include <time.h>

#include "mpitest.h"

/* The wall clock, which bench/run shares and a restart leaves alone. */
static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static inline double largest(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

/* Collective: prints the largest of the ranks' values. */
static inline void report(const char* name, double value) {
  value = largest(value);
  if (world_rank == 0) dprintf(1, "@figure %s %.17g\n", name, value);
}

#endif
