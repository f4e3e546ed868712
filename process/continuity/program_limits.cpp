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

constinit std::array<SoftLimit, RLIM_NLIMITS> soft_limits{};
constinit mode_t withheld_from_owner = 0;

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
    soft_limits[resource].launchers = limit_of(resource).rlim_cur;
}

void lift_program_limits() {
  const mode_t mask = ::umask(S_IRWXG | S_IRWXO);
  withheld_from_owner |= mask & S_IRWXU;
  ::umask(mask & ~S_IRWXU);
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    SoftLimit& limit = soft_limits[resource];
    const rlim_t now = limit_of(resource).rlim_cur;
    if (now != limit.launchers) limit.programs = now;
    if (now < limit.launchers) set_soft_limit(resource, limit.launchers);
  }
}

void reimpose_program_limits() {
  if (withheld_from_owner != 0) ::umask(::umask(S_IRWXG | S_IRWXO) | std::exchange(withheld_from_owner, 0));
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    if (const auto limit = std::exchange(soft_limits[resource].programs, std::nullopt))
      set_soft_limit(resource, *limit);
  }
}

}  // namespace process
