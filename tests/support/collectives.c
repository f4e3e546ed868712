#include "collectives.h"

enum { kUntouched = -1 };

static int value(const collective* self, int rank, int index) {
  return self->round % 1000 * 10000 + (int)self->kind * 100 + rank * 10 + index;
}

static int sum(const collective* self, int ranks, int index) {
  int total = 0;
  for (int rank = 0; rank < ranks; ++rank) total += value(self, rank, index);
  return total;
}

void collective_describe(collective* self, collective_kind kind, MPI_Comm comm) {
  *self = (collective){.kind = kind, .comm = comm, .request = MPI_REQUEST_NULL};
  MPI_Comm_rank(comm, &self->rank);
  MPI_Comm_size(comm, &self->size);
  CHECK(self->size <= kMostRanks);
  self->root = self->size - 1;
  for (int i = 0; i < self->size; ++i) {
    self->ones[i] = 1;
    self->places[i] = self->size - 1 - i;
    self->byte_places[i] = self->places[i] * (int)sizeof(int);
    self->types[i] = MPI_INT;
  }
}

void collective_fill(collective* self, int round) {
  self->round = round;
  const bool in_place = self->kind >= FIRST_IN_PLACE || (self->kind == BCAST && self->rank == self->root);
  for (int i = 0; i < self->size; ++i) {
    self->in[i] = value(self, self->rank, i);
    self->out[i] = in_place ? self->in[i] : kUntouched;
  }
}

#if MPI_VERSION >= 4
#define MAKE_PERSISTENT(name, ...) MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &c->request)
#else
#define MAKE_PERSISTENT(name, ...) MPI_ERR_UNSUPPORTED_OPERATION
#endif

#define CALL(name, nonblocking_name, ...)                                   \
  (form == BLOCKING      ? MPI_##name(__VA_ARGS__)                          \
   : form == NONBLOCKING ? MPI_##nonblocking_name(__VA_ARGS__, &c->request) \
                         : MAKE_PERSISTENT(name, __VA_ARGS__))

static int call(collective* c, collective_form form) {
  switch (c->kind) {
    case BARRIER:
      return CALL(Barrier, Ibarrier, c->comm);
    case BCAST:
      return CALL(Bcast, Ibcast, c->out, c->size, MPI_INT, c->root, c->comm);
    case GATHER:
      return CALL(Gather, Igather, c->in, 1, MPI_INT, c->out, 1, MPI_INT, c->root, c->comm);
    case GATHERV:
      return CALL(Gatherv, Igatherv, c->in, 1, MPI_INT, c->out, c->ones, c->places, MPI_INT, c->root,
                  c->comm);
    case SCATTER:
      return CALL(Scatter, Iscatter, c->in, 1, MPI_INT, c->out, 1, MPI_INT, c->root, c->comm);
    case SCATTERV:
      return CALL(Scatterv, Iscatterv, c->in, c->ones, c->places, MPI_INT, c->out, 1, MPI_INT, c->root,
                  c->comm);
    case ALLGATHER:
      return CALL(Allgather, Iallgather, c->in, 1, MPI_INT, c->out, 1, MPI_INT, c->comm);
    case ALLGATHERV:
      return CALL(Allgatherv, Iallgatherv, c->in, 1, MPI_INT, c->out, c->ones, c->places, MPI_INT, c->comm);
    case ALLTOALL:
      return CALL(Alltoall, Ialltoall, c->in, 1, MPI_INT, c->out, 1, MPI_INT, c->comm);
    case ALLTOALLV:
      return CALL(Alltoallv, Ialltoallv, c->in, c->ones, c->places, MPI_INT, c->out, c->ones, c->places,
                  MPI_INT, c->comm);
    case ALLTOALLW:
      return CALL(Alltoallw, Ialltoallw, c->in, c->ones, c->byte_places, c->types, c->out, c->ones,
                  c->byte_places, c->types, c->comm);
    case REDUCE:
      return CALL(Reduce, Ireduce, c->in, c->out, c->size, MPI_INT, MPI_SUM, c->root, c->comm);
    case ALLREDUCE:
      return CALL(Allreduce, Iallreduce, c->in, c->out, c->size, MPI_INT, MPI_SUM, c->comm);
    case REDUCE_SCATTER:
      return CALL(Reduce_scatter, Ireduce_scatter, c->in, c->out, c->ones, MPI_INT, MPI_SUM, c->comm);
    case REDUCE_SCATTER_BLOCK:
      return CALL(Reduce_scatter_block, Ireduce_scatter_block, c->in, c->out, 1, MPI_INT, MPI_SUM, c->comm);
    case SCAN:
      return CALL(Scan, Iscan, c->in, c->out, c->size, MPI_INT, MPI_SUM, c->comm);
    case EXSCAN:
      return CALL(Exscan, Iexscan, c->in, c->out, c->size, MPI_INT, MPI_SUM, c->comm);
    case ALLREDUCE_IN_PLACE:
      return CALL(Allreduce, Iallreduce, MPI_IN_PLACE, c->out, c->size, MPI_INT, MPI_SUM, c->comm);
    case SCAN_IN_PLACE:
      return CALL(Scan, Iscan, MPI_IN_PLACE, c->out, c->size, MPI_INT, MPI_SUM, c->comm);
    case ALLTOALL_IN_PLACE:
      return CALL(Alltoall, Ialltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, c->out, 1, MPI_INT, c->comm);
    default:
      FAIL("no collective of kind %d", c->kind);
  }
}

void collective_call(collective* self, collective_form form) { CHECK_EQ(call(self, form), MPI_SUCCESS); }

static bool has_result(const collective* c) {
  if (c->kind == GATHER || c->kind == GATHERV || c->kind == REDUCE) return c->rank == c->root;
  return c->kind != EXSCAN || c->rank > 0;
}

static int expected(const collective* c, int i) {
  switch (c->kind) {
    case BCAST:
      return value(c, c->root, i);
    case GATHER:
    case ALLGATHER:
      return value(c, i, 0);
    case GATHERV:
    case ALLGATHERV:
      return value(c, c->places[i], 0);
    case SCATTER:
      return i == 0 ? value(c, c->root, c->rank) : kUntouched;
    case SCATTERV:
      return i == 0 ? value(c, c->root, c->places[c->rank]) : kUntouched;
    case ALLTOALL:
    case ALLTOALL_IN_PLACE:
      return value(c, i, c->rank);
    case ALLTOALLV:
    case ALLTOALLW:
      return value(c, c->places[i], c->places[c->rank]);
    case REDUCE:
    case ALLREDUCE:
    case ALLREDUCE_IN_PLACE:
      return sum(c, c->size, i);
    case REDUCE_SCATTER:
    case REDUCE_SCATTER_BLOCK:
      return i == 0 ? sum(c, c->size, c->rank) : kUntouched;
    case SCAN:
    case SCAN_IN_PLACE:
      return sum(c, c->rank + 1, i);
    case EXSCAN:
      return sum(c, c->rank, i);
    default:
      return kUntouched;
  }
}

void collective_check(const collective* self) {
  for (int i = 0; i < self->size && has_result(self); ++i) {
    if (self->out[i] == expected(self, i)) continue;
    FAIL("collective %d in round %d gave %d at index %d, not %d", self->kind, self->round, self->out[i], i,
         expected(self, i));
  }
}
