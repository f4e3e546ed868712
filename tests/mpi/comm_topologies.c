/* Topologies answer every query after a checkpoint as they did before it.
 * test-ranks: 5
 * test-flags: -Wno-stringop-overread */
#include <string.h>

#include "mpitest.h"

enum { kGrid, kRow, kPoint, kGridCopy, kGraph, kAdjacent, kUnweighted, kGathered, kComms };

typedef struct {
  int kind, rank, size, counts[3];
  int lists[4][10];
} answers;

static void ask_grid(MPI_Comm comm, answers* a) {
  MPI_Cartdim_get(comm, &a->counts[0]);
  MPI_Cart_get(comm, a->counts[0], a->lists[0], a->lists[1], a->lists[2]);
  int* shifts = a->lists[3];
  for (int d = 0; d < a->counts[0]; ++d, shifts += 2) MPI_Cart_shift(comm, d, 1, shifts, shifts + 1);
  if (a->counts[0] > 0) MPI_Cart_rank(comm, a->lists[2], &a->counts[1]);
}

static answers ask(MPI_Comm comm) {
  answers a = {0};
  if (comm == MPI_COMM_NULL) return a;
  MPI_Topo_test(comm, &a.kind);
  MPI_Comm_rank(comm, &a.rank);
  MPI_Comm_size(comm, &a.size);
  if (a.kind == MPI_CART) {
    ask_grid(comm, &a);
  } else if (a.kind == MPI_GRAPH) {
    MPI_Graphdims_get(comm, &a.counts[0], &a.counts[1]);
    MPI_Graph_get(comm, a.counts[0], a.counts[1], a.lists[0], a.lists[1]);
    MPI_Graph_neighbors_count(comm, a.rank, &a.counts[2]);
    MPI_Graph_neighbors(comm, a.rank, a.counts[2], a.lists[2]);
  } else {
    CHECK_EQ(a.kind, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &a.counts[0], &a.counts[1], &a.counts[2]);
    MPI_Dist_graph_neighbors(comm, a.counts[0], a.lists[0], a.lists[1], a.counts[1], a.lists[2], a.lists[3]);
    int heard[10];
    MPI_Neighbor_allgather(&a.rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
    for (int i = 0; i < a.counts[0]; ++i) CHECK_EQ(heard[i], a.lists[0][i]);
  }
  test_exercise(comm);
  return a;
}

static void make_grids(MPI_Comm* comms) {
  MPI_Comm reversed = test_reversed_world();
  MPI_Cart_create(reversed, 2, (int[]){2, 2}, (int[]){1, 0}, 1, &comms[kGrid]); /* leaves one rank out */
  MPI_Comm_free(&reversed);
  comms[kRow] = comms[kPoint] = comms[kGridCopy] = MPI_COMM_NULL;
  if (comms[kGrid] == MPI_COMM_NULL) return;
  MPI_Cart_sub(comms[kGrid], (int[]){0, 1}, &comms[kRow]);
  MPI_Cart_sub(comms[kGrid], (int[]){0, 0}, &comms[kPoint]);
  MPI_Comm_dup(comms[kGrid], &comms[kGridCopy]);
}

static void make_graphs(MPI_Comm* comms) {
  MPI_Graph_create(MPI_COMM_WORLD, 4, (int[]){2, 3, 4, 6}, (int[]){1, 3, 0, 3, 0, 2}, 1, &comms[kGraph]);
  const int sources[] = {(world_rank + 3) % 5, previous_rank};
  const int targets[] = {next_rank, (world_rank + 2) % 5};
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, (int[]){8, 9}, 2, targets, (int[]){9, 8},
                                 MPI_INFO_NULL, 0, &comms[kAdjacent]);
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, MPI_UNWEIGHTED, 2, targets, MPI_UNWEIGHTED,
                                 MPI_INFO_NULL, 0, &comms[kUnweighted]);
  /* Each rank names the edges of another. */
  MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &previous_rank, (int[]){2}, targets, (int[]){world_rank, 7},
                        MPI_INFO_NULL, 1, &comms[kGathered]);
}

int main(void) {
  test_init();
  MPI_Comm comms[kComms];
  make_grids(comms);
  make_graphs(comms);
  answers before[kComms];
  for (int i = 0; i < kComms; ++i) before[i] = ask(comms[i]);
  test_checkpoint();
  for (int i = 0; i < kComms; ++i) {
    const answers after = ask(comms[i]);
    if (memcmp(&after, &before[i], sizeof after) != 0) FAIL("topology %d has changed", i);
    if (comms[i] != MPI_COMM_NULL) MPI_Comm_free(&comms[i]);
  }
  return test_finalize();
}
