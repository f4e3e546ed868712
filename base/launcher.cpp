#include "base/launcher.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace base {
namespace {

struct Convention {
  const char* rank;
  const char* ranks;
};

// Innermost first: an mpirun within an allocation starts its daemons with srun, and ranks inherit their
// SLURM_PROCID. A batch script has a SLURM_PROCID too, but no step.
constexpr std::array<Convention, 3> kConventions{{{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                  {"PMI_RANK", "PMI_SIZE"},
                                                  {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};

std::optional<int> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return {};
  const std::string_view text = value;
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) return {};
  return number;
}

}  // namespace

bool was_spawned() { return number_in("PMI_SPAWNED") == 1 || std::getenv("OMPI_PARENT_PORT") != nullptr; }

LaunchPlace launch_place() {
  const std::optional<int> pmix_rank = number_in("PMIX_RANK");
  for (const Convention& convention : kConventions) {
    const std::optional<int> rank = number_in(convention.rank);
    const std::optional<int> ranks = number_in(convention.ranks);
    if (rank && ranks && *rank < *ranks) return {*rank, ranks, true};
  }
  if (pmix_rank) return {*pmix_rank, std::nullopt, true};
  return {0, 1, false};
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace base
