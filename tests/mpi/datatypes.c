/* Datatypes of every constructor, built on types that have been freed, keep their layout and their recipe,
 * and a message sent with one before a checkpoint unpacks with it afterwards.
 * test-ranks: 2 */
#include <string.h>

#include "mpitest.h"

enum { kMost = 24, kBytes = 4096, kRecipe = 400 };

typedef struct {
  MPI_Aint bounds[4];
  int size, packed_bytes, recipe_length;
  long recipe[kRecipe];
  char packed[kBytes];
} portrait;

static MPI_Datatype types[kMost];
static int made;
static char source[kBytes];

static MPI_Datatype* next(void) { return &types[made++]; }

static void make_all(void) {
  MPI_Datatype base = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_SHORT, &base); /* never committed */
  const int lengths[] = {2, 1, 3};
  const int places[] = {5, 0, 9};
  const MPI_Aint bytes[] = {40, 0, 96};
  MPI_Type_contiguous(3, base, next());
  MPI_Type_contiguous(0, base, next());
  MPI_Type_vector(3, 2, 4, base, next());
  MPI_Type_create_hvector(3, 2, 50, types[0], next());
  MPI_Type_indexed(3, lengths, places, base, next());
  MPI_Type_create_hindexed(3, lengths, bytes, base, next());
  MPI_Type_create_indexed_block(3, 2, places, MPI_DOUBLE_INT, next());
  MPI_Type_create_hindexed_block(3, 2, bytes, base, next());
  MPI_Type_create_struct(3, lengths, bytes, (MPI_Datatype[]){MPI_DOUBLE, types[0], MPI_CHAR}, next());
  MPI_Type_create_subarray(2, (int[]){6, 5}, (int[]){2, 3}, (int[]){1, 2}, MPI_ORDER_FORTRAN, base, next());
  MPI_Type_create_darray(4, 1, 2, (int[]){8, 6}, (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK},
                         (int[]){2, MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, next());
  MPI_Type_create_resized(base, -4, 20, next());
  MPI_Type_dup(types[2], next());
  MPI_Type_dup(MPI_FLOAT, next());
  MPI_Datatype real = MPI_DATATYPE_NULL;
  MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
  MPI_Type_contiguous(2, real, next());
  MPI_Type_free(&base);
  for (int i = 0; i < made; ++i) MPI_Type_commit(&types[i]);
}

static void note(portrait* p, long value) {
  CHECK(p->recipe_length < kRecipe);
  p->recipe[p->recipe_length++] = value;
}

/* Returns whether the type is one that the program must free. */
static bool note_recipe(portrait* p, MPI_Datatype type) {
  int counts[3];
  int combiner = -1;
  MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
  note(p, combiner);
  if (combiner == MPI_COMBINER_NAMED) {
    note(p, MPI_Type_c2f(type));
    return false;
  }
  int integers[16];
  MPI_Aint addresses[4];
  MPI_Datatype parts[4];
  MPI_Type_get_contents(type, counts[0], counts[1], counts[2], integers, addresses, parts);
  for (int i = 0; i < counts[0]; ++i) note(p, integers[i]);
  for (int i = 0; i < counts[1]; ++i) note(p, addresses[i]);
  for (int i = 0; i < counts[2]; ++i) {
    if (note_recipe(p, parts[i])) MPI_Type_free(&parts[i]);
  }
  return combiner != MPI_COMBINER_F90_REAL;
}

static void portray(MPI_Datatype type, const char* data, portrait* p) {
  memset(p, 0, sizeof *p);
  MPI_Type_get_extent(type, &p->bounds[0], &p->bounds[1]);
  MPI_Type_get_true_extent(type, &p->bounds[2], &p->bounds[3]);
  MPI_Type_size(type, &p->size);
  MPI_Pack(data, 2, type, p->packed, kBytes, &p->packed_bytes, MPI_COMM_WORLD);
  note_recipe(p, type);
}

static void check_partial_message(void) {
  short values[12] = {0};
  MPI_Status status;
  MPI_Recv(values, 1, types[0], previous_rank, kMost, MPI_COMM_WORLD, &status);
  int count = 0;
  MPI_Get_elements(&status, types[0], &count);
  CHECK_EQ(count, 3);
  CHECK_STATUS(&status, previous_rank, kMost, types[0], MPI_UNDEFINED);
  CHECK(memcmp(values, (short[12]){1, 0, 2, 3}, sizeof values) == 0);
}

int main(void) {
  test_init();
  make_all();
  test_fill(source, kBytes, 1);
  static portrait before[kMost];
  MPI_Request sends[kMost];
  for (int i = 0; i < made; ++i) {
    portray(types[i], source, &before[i]);
    MPI_Isend(source, 2, types[i], next_rank, i, MPI_COMM_WORLD, &sends[i]);
  }
  const short half[] = {1, 2, 3};
  MPI_Isend(half, 3, MPI_SHORT, next_rank, kMost, MPI_COMM_WORLD, &sends[made]);
  static int target;
  MPI_Aint address = 0;
  MPI_Get_address(&target, &address);
  MPI_Datatype absolute = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute); /* committed only afterwards */
  MPI_Send(&world_size, 1, MPI_INT, next_rank, kMost + 1, MPI_COMM_WORLD);

  test_checkpoint();
  MPI_Type_commit(&absolute);
  MPI_Recv(MPI_BOTTOM, 1, absolute, previous_rank, kMost + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK_EQ(target, world_size);
  MPI_Type_free(&absolute);
  check_partial_message();
  for (int i = 0; i < made; ++i) {
    char received[kBytes] = {0};
    MPI_Recv(received, 2, types[i], previous_rank, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    static portrait after;
    portray(types[i], received, &after);
    if (memcmp((char*)&after, (char*)&before[i], sizeof after) != 0) FAIL("datatype %d has changed", i);
    MPI_Type_free(&types[i]);
  }
  MPI_Waitall(made + 1, sends, MPI_STATUSES_IGNORE);
  return test_finalize();
}
