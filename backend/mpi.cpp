#include "backend/mpi.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <string>

namespace backend {
namespace {

// In the order of the table's members.
constexpr const char* kSymbols[] = {
#define CKPT_MPI_FUNCTION(name, symbol, result, parameters) symbol,
#include "backend/functions.inc"
#undef CKPT_MPI_FUNCTION
};

void* find(void* library, const char* symbol) {
  if (void* profiled = ::dlsym(library, (std::string("P") + symbol).c_str())) return profiled;
  if (void* plain = ::dlsym(library, symbol)) return plain;
  ::dlerror();
  return reinterpret_cast<void*>(&missing);
}

}  // namespace

constinit Functions mpi{};
constinit bool at_home = true;

int missing() { return MPI_ERR_UNSUPPORTED_OPERATION; }

void load(void* library) {
  std::array<void*, std::size(kSymbols)> found{};
  static_assert(sizeof found == sizeof mpi);
  for (std::size_t i = 0; i < found.size(); ++i) found[i] = find(library, kSymbols[i]);
  std::memcpy(&mpi, found.data(), sizeof mpi);
}

}  // namespace backend
