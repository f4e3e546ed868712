// guest.hpp for a family whose guests have its own binary interface.
#include <optional>
#include <utility>

#include "backend/mpi.hpp"
#include "backend/translation/guest.hpp"
#include "base/immortal.hpp"

namespace translation {
namespace {

// Interposer state. Set while the job is away.
std::optional<backend::Functions>& home_functions() {
  return base::immortal<std::optional<backend::Functions>>();
}

}  // namespace

void fill_gaps() {}

void prepare_to_leave_home() {}

void use_guest(void* library) {
  if (!home_functions()) home_functions() = backend::mpi;
  backend::load(library);
}

void use_home() {
  if (const auto functions = std::exchange(home_functions(), std::nullopt)) backend::mpi = *functions;
}

}  // namespace translation
