#include "platform/glibc/loader.hpp"

#include <gnu/libc-version.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "platform/arch.hpp"
#include "platform/glibc/symbols.hpp"

namespace platform::glibc {
namespace {

constexpr const char* kOnlyInLibc = "gnu_get_libc_version";
constexpr std::array kLibcProper{"libc.so",  "libpthread.so", "libdl.so",
                                 "librt.so", "libanl.so",     "libutil.so"};
constexpr std::array kOtherParts{"ld-linux", "libm.so", "libmvec.so", "libresolv.so", "libnss_"};

bool has_one_of(std::span<const char* const> names, const Library& library) {
  return std::ranges::any_of(names, [&](const char* start) { return library.name().starts_with(start); });
}

}  // namespace

const Library* find_libc(std::span<const Library> libraries) { return first_definer(libraries, kOnlyInLibc); }

bool is_part(const Library& library) { return is_libc_proper(library) || has_one_of(kOtherParts, library); }

bool is_libc_proper(const Library& library) { return has_one_of(kLibcProper, library); }

int release() {
  const std::string_view version = ::gnu_get_libc_version();
  int first = 0;
  int second = 0;
  const char* const dot = std::from_chars(version.begin(), version.end(), first).ptr;
  if (dot != version.end()) std::from_chars(dot + 1, version.end(), second);
  return first * 100 + second;
}

// While libpthread is a library of its own, the program waits there, and libc waits only for its own locks.
// Since then the function for that is exported.
LockWaits LockWaits::find() {
  const auto address_of = [](const char* name) { return reinterpret_cast<std::uintptr_t>(find_own(name)); };
  const base::Range libc = code_around(find_own(kOnlyInLibc));
  LockWaits waits;
  waits.any_call_ = address_of("syscall");
  if (!libc.contains(address_of("pthread_create"))) {
    waits.code_ = libc;
  } else if (const std::uintptr_t function = address_of("__lll_lock_wait_private")) {
    waits.code_ = {function, function + 1};
  }
  return waits;
}

base::Range code_of_loader() { return code_around(find_own("__tls_get_addr")); }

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
