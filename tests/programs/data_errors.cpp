// Bad input to <ckptpmpi/data.h> gives every rank the same error, and harms neither buffers nor stored data.
// Needs at least two ranks.
#include <ckptpmpi/data.h>

#include <array>
#include <cstdint>

#include "mpitest.h"

namespace {

constexpr std::int64_t kCount = 8;
using Values = std::array<double, kCount>;
constexpr Values kSaved{1, 2, 3, 4, 5, 6, 7, 8};

Values values;

ckpt_data* open_set() {
  ckpt_data* set = nullptr;
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, "errors", &set), 0);
  return set;
}

int protect(ckpt_data* set, const char* name = "u", std::int64_t count = kCount,
            MPI_Datatype type = MPI_DOUBLE, ckpt_layout layout = CKPT_REPLICATED) {
  return ckpt_data_protect(set, name, values.data(), count, type, layout);
}

template <class Protect>
void expect_restore(int result, Protect protect_arrays) {
  ckpt_data* set = open_set();
  values = {};
  protect_arrays(set);
  CHECK_EQ(ckpt_data_restore(set), result);
  CHECK(values == (result == 1 ? kSaved : Values{}));
  CHECK_EQ(ckpt_data_close(set), 0);
}

void open_badly(bool odd) {
  ckpt_data* set = nullptr;
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, odd ? nullptr : "a", &set), CKPT_DATA_ERR_NAME);
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, "../a", &set), CKPT_DATA_ERR_NAME);
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, odd ? "a" : "b", &set), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, "errors", &set), CKPT_DATA_ERR_DUPLICATE);
  CHECK_EQ(ckpt_data_open(MPI_COMM_NULL, "a", &set), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(ckpt_data_commit(set), CKPT_DATA_ERR_ARGUMENT);
}

void protect_badly(ckpt_data* set, bool odd) {
  CHECK_EQ(protect(set, odd ? "u" : "v"), CKPT_DATA_ERR_DUPLICATE);
  CHECK_EQ(protect(set, odd ? "" : "v"), CKPT_DATA_ERR_NAME);
  CHECK_EQ(protect(set, odd ? "v" : "w"), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(protect(set, "v", odd ? 1 : 2), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(protect(set, "v", 1, odd ? MPI_INT64_T : MPI_DOUBLE), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(protect(set, "v", 1, MPI_DOUBLE, odd ? CKPT_BLOCK : CKPT_CYCLIC), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(protect(set, "v", odd ? -1 : 1), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(protect(set, "v", INT64_MAX / 9), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(protect(set, "v", std::int64_t{1} << 55), CKPT_DATA_ERR_MEMORY);
  CHECK_EQ(protect(set, "v", 1, MPI_DATATYPE_NULL), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(protect(set, "v", 1, MPI_DOUBLE, CKPT_BLOCK_CYCLIC(-1)), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(ckpt_data_protect_block(set, "v", nullptr, odd ? 1 : 0, MPI_INT), CKPT_DATA_ERR_ARGUMENT);
  CHECK_EQ(ckpt_data_unprotect(set, "v"), CKPT_DATA_ERR_NAME);
  CHECK_EQ(ckpt_data_set_agents(set, 0), CKPT_DATA_ERR_ARGUMENT);
  // One rank protects an array more than the others.
  if (odd) CHECK_EQ(protect(set, "v"), CKPT_DATA_ERR_DISAGREE);
  CHECK_EQ(ckpt_data_commit(set), CKPT_DATA_ERR_DISAGREE);
}

}  // namespace

int main() {
  test_init();
  expect_restore(0, [](ckpt_data* set) { protect(set); });
  ckpt_data* set = open_set();
  values = kSaved;
  CHECK_EQ(protect(set), 0);
  CHECK_EQ(protect(set, "dropped"), 0);
  CHECK_EQ(ckpt_data_unprotect(set, "dropped"), 0);
  CHECK_EQ(ckpt_data_agents(set), world_size);
  CHECK_EQ(ckpt_data_set_agents(set, 1), 0);
  CHECK_EQ(ckpt_data_probe_agents(set), 1);
  CHECK_EQ(ckpt_data_commit(set), 0);
  values = {};
  open_badly(world_rank == 1);
  protect_badly(set, world_rank == 1);
  CHECK_EQ(ckpt_data_saved_count(set, "v"), CKPT_DATA_ERR_NAME);
  CHECK_EQ(ckpt_data_close(set), 0);

  expect_restore(CKPT_DATA_ERR_NAME, [](ckpt_data*) {});
  expect_restore(CKPT_DATA_ERR_NAME, [](ckpt_data* in) { protect(in), protect(in, "v"); });
  expect_restore(CKPT_DATA_ERR_COUNT, [](ckpt_data* in) { protect(in, "u", kCount - 1); });
  expect_restore(CKPT_DATA_ERR_TYPE, [](ckpt_data* in) { protect(in, "u", kCount, MPI_INT64_T); });
  expect_restore(1, [](ckpt_data* in) { protect(in); });
  return test_finalize();
}
