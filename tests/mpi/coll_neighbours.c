/* Every neighbourhood collective on a ring of each kind of topology: open at a checkpoint, and used after it.
 * test-ranks: 3 */
#include "mpitest.h"

enum { kAllgather, kAllgatherv, kAlltoall, kAlltoallv, kAlltoallw, kKinds };
enum { kBlocking, kNonblocking, kPersistent };
enum { kTopologies = 3, kOperations = kKinds * kTopologies };

static const int kOnes[] = {1, 1};
static const int kPlaces[] = {0, 1};
static const MPI_Aint kBytePlaces[] = {0, sizeof(int)};
static MPI_Datatype types[2];
static MPI_Comm rings[kTopologies];

typedef struct {
  int number;
  int out[2], in[2];
  MPI_Request request;
} operation;

#if MPI_VERSION >= 4
#define MAKE_PERSISTENT(name, ...) MPI_Neighbor_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &o->request)
#else
#define MAKE_PERSISTENT(name, ...) MPI_ERR_UNSUPPORTED_OPERATION
#endif
#define CALL(name, ...)                                                    \
  (form == kBlocking      ? MPI_Neighbor_##name(__VA_ARGS__)               \
   : form == kNonblocking ? MPI_Ineighbor_##name(__VA_ARGS__, &o->request) \
                          : MAKE_PERSISTENT(name, __VA_ARGS__))

static int call(operation* o, int number, int form) {
  *o = (operation){number, {world_rank * 10, world_rank * 10 + 1}, {-1, -1}, MPI_REQUEST_NULL};
  MPI_Comm ring = rings[number / kKinds];
  switch (number % kKinds) {
    case kAllgather:
      return CALL(allgather, o->out, 1, MPI_INT, o->in, 1, MPI_INT, ring);
    case kAllgatherv:
      return CALL(allgatherv, o->out, 1, MPI_INT, o->in, kOnes, kPlaces, MPI_INT, ring);
    case kAlltoall:
      return CALL(alltoall, o->out, 1, MPI_INT, o->in, 1, MPI_INT, ring);
    case kAlltoallv:
      return CALL(alltoallv, o->out, kOnes, kPlaces, MPI_INT, o->in, kOnes, kPlaces, MPI_INT, ring);
    default:
      return CALL(alltoallw, o->out, kOnes, kBytePlaces, types, o->in, kOnes, kBytePlaces, types, ring);
  }
}

static void finish(operation* o) {
  MPI_Wait(&o->request, MPI_STATUS_IGNORE);
  CHECK_EQ(o->in[0], previous_rank * 10 + (o->number % kKinds >= kAlltoall));
  CHECK_EQ(o->in[1], next_rank * 10);
}

static void make_rings(void) {
  const int periodic = 1;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &periodic, 0, &rings[0]);
  const int ends[] = {2, 4, 6};
  const int edges[] = {2, 1, 0, 2, 1, 0};
  MPI_Graph_create(MPI_COMM_WORLD, 3, ends, edges, 0, &rings[1]);
  const int sides[] = {previous_rank, next_rank};
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sides, kOnes, 2, sides, kOnes, MPI_INFO_NULL, 0,
                                 &rings[2]);
}

int main(void) {
  test_init();
  make_rings();
  MPI_Type_dup(MPI_INT, &types[0]);
  types[1] = MPI_INT;
  operation open[kOperations];
  operation persistent[kOperations];
  const int persistents = MPI_VERSION >= 4 ? kOperations : 0;
  for (int i = 0; i < persistents; ++i) call(&persistent[i], i, kPersistent);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < kOperations && world_rank != 0; ++i) call(&open[i], i, kNonblocking);

  test_checkpoint();
  for (int i = 0; i < kOperations && world_rank == 0; ++i) call(&open[i], i, kNonblocking);
  for (int i = 0; i < kOperations; ++i) {
    finish(&open[i]);
    call(&open[i], i, kBlocking);
    finish(&open[i]);
  }
  for (int i = 0; i < persistents; ++i) {
    MPI_Start(&persistent[i].request);
    finish(&persistent[i]);
    MPI_Request_free(&persistent[i].request);
  }
  MPI_Type_free(&types[0]);
  for (int i = 0; i < kTopologies; ++i) MPI_Comm_free(&rings[i]);
  return test_finalize();
}
