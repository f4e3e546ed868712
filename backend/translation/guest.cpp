#include "backend/translation/guest.hpp"

#include <dlfcn.h>

#include <optional>
#include <utility>

#include "backend/translation/arguments.hpp"
#include "backend/translation/special.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"

namespace translation {
namespace {

// Interposer state. Set while the job is away.
std::optional<backend::Functions>& home_functions() {
  return base::immortal<std::optional<backend::Functions>>();
}

std::map<std::string, Word> constants_of(void* library) {
  auto* const list = reinterpret_cast<ListConstants*>(::dlsym(library, kListConstants));
  if (list == nullptr) base::fail("the guest library does not list its constants");
  std::map<std::string, Word> constants;
  list([](void* into, const char* name,
          Word value) { (*static_cast<std::map<std::string, Word>*>(into))[name] = value; },
       &constants);
  return constants;
}

}  // namespace

constinit GuestFunctions guest{};

void fill_gaps() {
  narrow_missing_functions(backend::mpi);
  add_large_type_queries(backend::mpi, Replace::Missing);
}

void prepare_to_leave_home() {
  if (!home_functions()) save_fortran_handles();
}

void use_guest(void* library) {
  use_home();
  dictionary = new Dictionary(constants_of(library));
#define CKPT_MPI_FUNCTION(name, symbol, result, parameters) guest.name = ::dlsym(library, "P" symbol);
#include "backend/functions.inc"
#undef CKPT_MPI_FUNCTION
  ::dlerror();
  home_functions() = backend::mpi;
  backend::at_home = false;
  fill_with_translations(backend::mpi);
  add_special_translations(backend::mpi);
}

void use_home() {
  if (const auto functions = std::exchange(home_functions(), std::nullopt)) backend::mpi = *functions;
  backend::at_home = true;
  delete std::exchange(dictionary, nullptr);
}

}  // namespace translation
