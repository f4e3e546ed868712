#include "process/continuity/program_limits.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace process {
namespace {

struct SoftLimit {
  rlim_t launchers = 0;
  std::optional<rlim_t> programs;  // while it is lifted
};

struct ProgramLimits {
  std::array<SoftLimit, RLIM_NLIMITS> soft{};
  mode_t withheld_from_owner = 0;
};
// Global for the end of the lead thread's task, which may run in a signal handler.
constinit ProgramLimits program_limits;

rlimit limit_of(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit;
}

void set_soft_limit(int resource, rlim_t wanted) {
  const rlim_t hard = limit_of(resource).rlim_max;
  const rlimit limit{std::min(wanted, hard), hard};
  ::setrlimit(resource, &limit);
}

}  // namespace

void note_launchers_limits() {
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource)
    program_limits.soft[resource].launchers = limit_of(resource).rlim_cur;
}

void lift_program_limits() {
  const mode_t mask = ::umask(S_IRWXG | S_IRWXO);
  program_limits.withheld_from_owner |= mask & S_IRWXU;
  ::umask(mask & ~S_IRWXU);
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    SoftLimit& limit = program_limits.soft[resource];
    const rlim_t now = limit_of(resource).rlim_cur;
    if (now != limit.launchers) limit.programs = now;
    if (now < limit.launchers) set_soft_limit(resource, limit.launchers);
  }
}

void reimpose_program_limits() {
  if (program_limits.withheld_from_owner != 0)
    ::umask(::umask(S_IRWXG | S_IRWXO) | std::exchange(program_limits.withheld_from_owner, 0));
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    if (const auto limit = std::exchange(program_limits.soft[resource].programs, std::nullopt))
      set_soft_limit(resource, *limit);
  }
}

}  // namespace process
