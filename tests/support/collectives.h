/* Every collective on an intracommunicator, in each form, with data that shows a wrong or repeated run. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include "mpitest.h"

typedef enum {
  BARRIER,
  BCAST,
  GATHER,
  GATHERV,
  SCATTER,
  SCATTERV,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  ALLTOALLV,
  ALLTOALLW,
  REDUCE,
  ALLREDUCE,
  REDUCE_SCATTER,
  REDUCE_SCATTER_BLOCK,
  SCAN,
  EXSCAN,
  ALLREDUCE_IN_PLACE,
  SCAN_IN_PLACE,
  ALLTOALL_IN_PLACE,
  COLLECTIVE_KINDS,
  FIRST_IN_PLACE = ALLREDUCE_IN_PLACE
} collective_kind;

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } collective_form;

enum { kMostRanks = 8 };

/* Each rank gives and takes one int for each peer. The "v" and "w" forms place them in reverse order. */
typedef struct {
  collective_kind kind;
  MPI_Comm comm;
  MPI_Request request;
  int rank, size, root, round;
  int in[kMostRanks], out[kMostRanks];
  int ones[kMostRanks], places[kMostRanks], byte_places[kMostRanks];
  MPI_Datatype types[kMostRanks];
} collective;

void collective_describe(collective* self, collective_kind kind, MPI_Comm comm);
void collective_fill(collective* self, int round);
/* PERSISTENT only makes the request. */
void collective_call(collective* self, collective_form form);
void collective_check(const collective* self);

#endif
