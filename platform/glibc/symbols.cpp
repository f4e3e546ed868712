#include "platform/glibc/symbols.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace platform::glibc {
namespace {

// The interposed functions that glibc also has in an older version, with other arguments or rules.
struct Revised {
  std::string_view name;
  const char* older;
  const char* current;
};

constexpr std::array<Revised, 13> kRevised{{{"glob", CKPT_OLDEST_GLIBC, "GLIBC_2.27"},
                                            {"lio_listio", CKPT_OLDEST_GLIBC, "GLIBC_2.4"},
                                            {"nftw", CKPT_OLDEST_GLIBC, "GLIBC_2.3.3"},
                                            {"posix_spawn", CKPT_OLDEST_GLIBC, "GLIBC_2.15"},
                                            {"posix_spawnp", CKPT_OLDEST_GLIBC, "GLIBC_2.15"},
                                            {"pthread_attr_setaffinity_np", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"pthread_cond_timedwait", CKPT_OLDEST_GLIBC, "GLIBC_2.3.2"},
                                            {"pthread_setaffinity_np", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"realpath", CKPT_OLDEST_GLIBC, "GLIBC_2.3"},
                                            {"sched_getaffinity", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"sched_setaffinity", "GLIBC_2.3.3", "GLIBC_2.3.4"},
                                            {"timer_create", CKPT_OLDEST_GLIBC, "GLIBC_2.34"},
                                            {"timer_settime", CKPT_OLDEST_GLIBC, "GLIBC_2.34"}}};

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

bool has_expected_versions() {
  return ::dlvsym(RTLD_NEXT, "munmap", CKPT_OLDEST_GLIBC) != nullptr &&
         std::ranges::all_of(kRevised, [](const Revised& function) {
           return ::dlvsym(RTLD_NEXT, function.name.data(), function.current) != nullptr;
         });
}

}  // namespace platform::glibc
