#include "process/next.hpp"

#include <array>
#include <string_view>

namespace process {
namespace {

// The interposed functions that glibc also has in an older version, with other arguments or rules.
struct Revised {
  std::string_view name;
  const char* older;
  const char* current;
};

constexpr std::array<Revised, 13> kRevised{{{"glob", "GLIBC_2.2.5", "GLIBC_2.27"},
                                            {"lio_listio", "GLIBC_2.2.5", "GLIBC_2.4"},
                                            {"nftw", "GLIBC_2.2.5", "GLIBC_2.3.3"},
                                            {"posix_spawn", "GLIBC_2.2.5", "GLIBC_2.15"},
                                            {"posix_spawnp", "GLIBC_2.2.5", "GLIBC_2.15"},
                                            {"pthread_attr_setaffinity_np", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"pthread_cond_timedwait", "GLIBC_2.2.5", "GLIBC_2.3.2"},
                                            {"pthread_setaffinity_np", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"realpath", "GLIBC_2.2.5", "GLIBC_2.3"},
                                            {"sched_getaffinity", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"sched_setaffinity", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"timer_create", "GLIBC_2.2.5", "GLIBC_2.34"},
                                            {"timer_settime", "GLIBC_2.2.5", "GLIBC_2.34"}}};

}  // namespace

// Before glibc 2.36, dlsym may find the older version.
void* find_next(const char* name) noexcept {
  void* const found = ::dlsym(RTLD_NEXT, name);
  for (const Revised& function : kRevised) {
    if (function.name == name && found == ::dlvsym(RTLD_NEXT, name, function.older))
      return ::dlvsym(RTLD_NEXT, name, function.current);
  }
  return found;
}

}  // namespace process
