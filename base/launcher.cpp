#include "base/launcher.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace base {
namespace {

struct Convention {
  const char* rank;
  const char* ranks;  // null if the launcher does not say
};

// Innermost first: an mpirun within an allocation starts its daemons with srun, and ranks inherit their
// SLURM_PROCID. A batch script has a SLURM_PROCID too, but no step.
constexpr auto kConventions = std::to_array<Convention>({
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMI_ID", nullptr},  // Hydra with -pmi-port
    {"PALS_RANKID", nullptr},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"PMIX_RANK", nullptr},
});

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
  for (const Convention& convention : kConventions) {
    const std::optional<int> rank = number_in(convention.rank);
    if (!rank) continue;
    if (convention.ranks == nullptr) return {*rank, std::nullopt, true, convention.rank};
    const std::optional<int> ranks = number_in(convention.ranks);
    if (ranks && *rank < *ranks) return {*rank, ranks, true, convention.rank};
  }
  return {0, 1, false};
}

bool all_ranks_are_here(int ranks) {
  return number_in("OMPI_COMM_WORLD_LOCAL_SIZE") == ranks || number_in("MPI_LOCALNRANKS") == ranks ||
         (launch_place().variable == "SLURM_PROCID" && number_in("SLURM_STEP_NUM_NODES") == 1);
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace base
