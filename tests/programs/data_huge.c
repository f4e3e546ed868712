/* data_huge save|restore: more than 2^31 one-byte elements, saved in blocks and restored cyclically. */
#include <ckptpmpi/data.h>
#include <stdlib.h>
#include <string.h>

#include "mpitest.h"

static const int64_t count = ((int64_t)1 << 31) + 4099;
/* Only one element in this many is set, which keeps the commit small. */
static const int64_t spacing = 1048583;

int main(int argc, char** argv) {
  test_init();
  const bool saving = argc > 1 && strcmp(argv[1], "save") == 0;
  const ckpt_layout layout = saving ? CKPT_BLOCK : CKPT_BLOCK_CYCLIC(1000);
  ckpt_data* set = NULL;
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, "huge", &set), 0);
  const int64_t own = ckpt_data_local_count(set, count, layout);
  char* bytes = test_allocate((size_t)own);
  CHECK_EQ(ckpt_data_protect(set, "bytes", bytes, count, MPI_BYTE, layout), 0);
  if (!saving) CHECK_EQ(ckpt_data_restore(set), 1);

  const int64_t first = ckpt_data_global_index(set, count, layout, 0);
  for (int64_t global = count - 1; global >= 0; global -= spacing) {
    const char mark = (char)(1 + global % 113);
    if (saving && global >= first && global < first + own) bytes[global - first] = mark;
    if (saving || global / 1000 % world_size != world_rank) continue;
    const int64_t local = global / 1000 / world_size * 1000 + global % 1000;
    CHECK_EQ(bytes[local], mark);
    CHECK_EQ(bytes[local - 1], 0);
  }
  if (saving) CHECK_EQ(ckpt_data_commit(set), 0);
  CHECK_EQ(ckpt_data_close(set), 0);
  free(bytes);
  return test_finalize();
}
