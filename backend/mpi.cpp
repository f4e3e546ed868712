#include "backend/mpi.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <string>

namespace backend {
namespace {

// In the order of the table's members.
constexpr const char* kSymbols[] = {
#define CKPT_MPI_FUNCTION(name, symbol, result, parameters) symbol,
#include "backend/functions.inc"
#undef CKPT_MPI_FUNCTION
};

int missing() { return MPI_ERR_UNSUPPORTED_OPERATION; }

void* find(const char* symbol) {
  if (void* profiled = ::dlsym(RTLD_NEXT, (std::string("P") + symbol).c_str())) return profiled;
  if (void* plain = ::dlsym(RTLD_NEXT, symbol)) return plain;
  ::dlerror();
  return reinterpret_cast<void*>(&missing);
}

}  // namespace

constinit Functions mpi{};
constinit bool at_home = true;

bool other_mpi_is_loaded() {
  const auto is_loaded = [](std::string_view soname) {
    void* const library = ::dlopen(std::string(soname).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr) ::dlclose(library);
    return library != nullptr;
  };
  const bool found = std::ranges::any_of(family::kAll, [&](const family::Facts* facts) {
    return facts != &Home::kFacts && facts->sonames.any_of(is_loaded);
  });
  ::dlerror();
  return found;
}

void load() {
  static constinit std::once_flag once;
  std::call_once(once, [] {
    std::array<void*, std::size(kSymbols)> found{};
    static_assert(sizeof found == sizeof mpi);
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = find(kSymbols[i]);
    std::memcpy(&mpi, found.data(), sizeof mpi);
  });
}

}  // namespace backend
