/* Info objects keep their keys in order, a communicator keeps its hints, and objects keep their names.
 * test-ranks: 2 */
#include <string.h>

#include "mpitest.h"

static bool says(MPI_Info info, const char* key, const char* expected) {
  char value[64] = "";
  int found = 0;
  MPI_Info_get(info, key, sizeof value - 1, value, &found);
  return expected == NULL ? !found : found && strcmp(value, expected) == 0;
}

static void check_infos(MPI_Info info, MPI_Info copy) {
  int keys = 0;
  MPI_Info_get_nkeys(info, &keys);
  CHECK_EQ(keys, 2);
  char key[MPI_MAX_INFO_KEY + 1];
  MPI_Info_get_nthkey(info, 0, key);
  CHECK(strcmp(key, "zebra") == 0);
  CHECK(says(info, "zebra", "changed") && says(info, "deleted", NULL) && says(info, "apple", "pomme é %s"));
  CHECK(says(copy, "zebra", "first") && says(copy, "deleted", "soon"));
  CHECK_EQ(MPI_Info_get_nkeys(MPI_INFO_ENV, &keys), MPI_SUCCESS);
}

static bool has_hint(MPI_Comm comm) {
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Comm_get_info(comm, &hints);
  const bool has = says(hints, "mpi_assert_no_any_tag", "true");
  MPI_Info_free(&hints);
  return has;
}

static void check_names(MPI_Comm comm, MPI_Datatype type) {
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Comm_get_name(comm, name, &length);
  CHECK(strcmp(name, world_rank == 0 ? "rows" : "columns") == 0 && length == (int)strlen(name));
  MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
  CHECK(strcmp(name, "everyone") == 0);
  MPI_Comm_get_name(MPI_COMM_SELF, name, &length);
  CHECK(strcmp(name, "MPI_COMM_SELF") == 0);
  MPI_Type_get_name(type, name, &length);
  CHECK(strcmp(name, "triple") == 0);
  MPI_Type_get_name(MPI_FLOAT, name, &length);
  CHECK(strcmp(name, "single") == 0);
}

int main(void) {
  test_init();
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info copy = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "zebra", "first");
  MPI_Info_set(info, "deleted", "soon");
  MPI_Info_dup(info, &copy);
  MPI_Info_set(info, "apple", "pomme é %s");
  MPI_Info_set(info, "zebra", "changed");
  MPI_Info_delete(info, "deleted");

  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mpi_assert_no_any_tag", "true");
  MPI_Comm comms[2];
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, hints, &comms[0]);
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  MPI_Comm_set_info(comms[1], hints);
  MPI_Info_free(&hints);
  const bool hinted[] = {has_hint(comms[0]), has_hint(comms[1])};
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Isend(&world_rank, 1, MPI_INT, next_rank, 4, comms[0], &send); /* the drain needs MPI_ANY_TAG */

  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(3, MPI_INT, &type);
  MPI_Type_set_name(type, "triple");
  MPI_Type_set_name(MPI_FLOAT, "single");
  MPI_Comm_set_name(comms[0], world_rank == 0 ? "rows" : "columns");
  MPI_Comm_set_name(MPI_COMM_WORLD, "everyone");

  test_checkpoint();
  check_infos(MPI_Info_f2c(MPI_Info_c2f(info)), copy);
  check_names(comms[0], type);
  int value = -1;
  MPI_Recv(&value, 1, MPI_INT, previous_rank, 4, comms[0], MPI_STATUS_IGNORE);
  CHECK_EQ(value, previous_rank);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  for (int i = 0; i < 2; ++i) {
    CHECK_EQ(has_hint(comms[i]), hinted[i]);
    MPI_Comm_free(&comms[i]);
  }
  MPI_Type_free(&type);
  MPI_Info_free(&info);
  MPI_Info_free(&copy);
  return test_finalize();
}
