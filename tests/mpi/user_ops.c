/* A user's reduction keeps its function and its order of operands, is handed the program's own datatype
 * handle, may call MPI, and may be freed while a collective uses it.
 * test-ranks: 3 */
#include "mpitest.h"

typedef struct {
  int number, scale;
} digits;

static MPI_Datatype digits_type;

static void concatenate(void* in, void* in_out, int* length, MPI_Datatype* type) {
  int size = 0;
  MPI_Type_size(*type, &size);
  CHECK(*type == digits_type && size == sizeof(digits));
  const digits* left = in;
  digits* right = in_out;
  for (int i = 0; i < *length; ++i) {
    right[i] = (digits){left[i].number * right[i].scale + right[i].number, left[i].scale * right[i].scale};
  }
}

static void reduce_in_every_way(MPI_Op op, MPI_Comm reversed) {
  const digits own = {world_rank + 1, 10};
  digits all = {9, 10};
  MPI_Reduce_local(&own, &all, 1, digits_type, op);
  CHECK_EQ(all.number, own.number * 10 + 9);
  MPI_Allreduce(&own, &all, 1, digits_type, op, reversed);
  CHECK_EQ(all.number, 321);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iscan(&own, &all, 1, digits_type, op, MPI_COMM_WORLD, &request);
  MPI_Barrier(reversed);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(all.number, ((int[]){1, 12, 123})[world_rank]);
}

int main(void) {
  test_init();
  MPI_Comm reversed = test_reversed_world();
  MPI_Type_contiguous(2, MPI_INT, &digits_type);
  MPI_Type_commit(&digits_type);
  MPI_Op ops[3];
  for (int i = 0; i < 3; ++i) MPI_Op_create(concatenate, i == 2, &ops[i]);
  const digits own = {world_rank + 1, 10};
  digits all = {0, 0};
  MPI_Request open = MPI_REQUEST_NULL;
  MPI_Iallreduce(&own, &all, 1, digits_type, ops[0], MPI_COMM_WORLD, &open);
  MPI_Op_free(&ops[0]);

  test_checkpoint();
  MPI_Wait(&open, MPI_STATUS_IGNORE);
  CHECK_EQ(all.number, 123);
  for (int i = 1; i < 3; ++i) {
    int commutes = -1;
    MPI_Op_commutative(MPI_Op_f2c(MPI_Op_c2f(ops[i])), &commutes);
    CHECK_EQ(commutes, i == 2);
  }
  test_storm_begin();
  do {
    reduce_in_every_way(ops[1], reversed);
  } while (test_storm_lasts());
  for (int i = 1; i < 3; ++i) MPI_Op_free(&ops[i]);
  MPI_Type_free(&digits_type);
  MPI_Comm_free(&reversed);
  return test_finalize();
}
