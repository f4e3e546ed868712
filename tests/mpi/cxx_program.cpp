// A C++ program that starts and ends MPI from a static object, and throws, from a frame that a checkpoint has
// interrupted, through frames that it has saved.
// test-ranks: 2
#include <stdexcept>
#include <string>
#include <vector>

#include "mpitest.h"

namespace {

struct Environment {
  Environment() { test_init(); }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { test_finalize(); }
};

const Environment environment;

void throw_after_checkpoint() {
  std::vector<int> ranks(world_size);
  test_checkpoint();
  MPI_Allgather(&world_rank, 1, MPI_INT, ranks.data(), 1, MPI_INT, MPI_COMM_WORLD);
  throw std::runtime_error("last rank " + std::to_string(ranks.back()));
}

}  // namespace

int main() {
  try {
    throw_after_checkpoint();
  } catch (const std::runtime_error& error) {
    CHECK(std::string(error.what()) == "last rank 1");
    return 0;
  }
  FAIL("nothing was thrown");
}
