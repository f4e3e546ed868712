#include "platform/glibc/loader.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "platform/arch.hpp"

namespace platform::glibc {
namespace {

constexpr const char* kOnlyInLibc = "gnu_get_libc_version";
constexpr std::array kParts{"ld-linux",   "libc.so",      "libm.so",   "libmvec.so",
                            "libdl.so",   "librt.so",     "libanl.so", "libpthread.so",
                            "libutil.so", "libresolv.so", "libnss_"};

}  // namespace

const Library* find_libc(std::span<const Library> libraries) { return first_definer(libraries, kOnlyInLibc); }

bool is_part(const Library& library) {
  return std::ranges::any_of(kParts, [&](const char* start) { return library.name().starts_with(start); });
}

LockingCode find_locking_code() {
  return {code_around(::dlsym(RTLD_NEXT, kOnlyInLibc)), code_around(::dlsym(RTLD_NEXT, "__tls_get_addr")),
          reinterpret_cast<std::uintptr_t>(::dlvsym(RTLD_NEXT, "__lll_lock_wait_private", "GLIBC_PRIVATE"))};
}

bool is_cache(const Mapping& mapping) {
  const auto mentions = [&mapping](std::string_view part) {
    return mapping.path.find(part) != std::string_view::npos;
  };
  return mapping.protection == PROT_READ &&
         (mentions("/gconv/") || mentions("/locale/") || mentions("/nscd/"));
}

void* call_loader_for(const void* caller, void* function, const void* first, std::uintptr_t second) {
  base::Range way_back;
  if (const auto library = library_at(caller)) {
    way_back = library->code();
    // _fini has no unwind table, so a backtrace from a constructor ends there cleanly.
    const auto fini = reinterpret_cast<std::uintptr_t>(library->address<const char>(DT_FINI));
    if (way_back.contains(fini)) way_back.start = fini;
  }
  return arch::call_as_if_from(reinterpret_cast<const void*>(way_back.start), way_back.size(), function,
                               first, second);
}

// It reads the gaps between variables too.
[[gnu::no_sanitize_address]] std::vector<void*> possible_dso_handles(const Library& library) {
  std::vector<void*> handles;
  for (const Segment& segment : library.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const std::uintptr_t start = library.range_of(segment).start;
    const std::uintptr_t aligned = (start + sizeof(void*) - 1) & ~(sizeof(void*) - 1);
    for (std::uintptr_t at = aligned; at + sizeof(void*) <= start + segment.p_filesz; at += sizeof(void*)) {
      if (*reinterpret_cast<const std::uintptr_t*>(at) == at) handles.push_back(reinterpret_cast<void*>(at));
    }
  }
  return handles;
}

}  // namespace platform::glibc
