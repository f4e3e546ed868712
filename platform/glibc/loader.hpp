// glibc's libraries and mappings in a process, and the habits of its loader.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.hpp"
#include "platform/elf.hpp"
#include "platform/procfs.hpp"

namespace platform::glibc {

// Null under another C library.
const Library* find_libc(std::span<const Library> libraries);

// libc, the loader, libm and the other libraries that come with glibc.
bool is_part(const Library& library);

// libc, or one of the libraries that glibc 2.34 merged into it, such as libpthread.
bool is_libc_proper(const Library& library);

// The running release, as 228 for 2.28. Async-signal-safe.
int release();

// Whether a symbol of this version can only be glibc's.
inline bool is_own_version(std::string_view version) { return version.starts_with("GLIBC_"); }

// Tells a wait for one of glibc's own locks, during which a thread may hold another, from the program's
// waits.
class LockWaits {
 public:
  static LockWaits find();

  bool is_found() const { return code_.size() != 0; }
  // For a wait on a futex, by the start of the function that made the system call. Async-signal-safe.
  bool include(std::uintptr_t function) const { return code_.contains(function) && function != any_call_; }

 private:
  base::Range code_;
  std::uintptr_t any_call_ = 0;  // syscall()
};

// Empty if it is not found.
base::Range code_of_loader();

// Character sets, locales and the name service cache: shared mappings that libc goes on reading.
// Async-signal-safe.
bool is_cache(const Mapping& mapping);

// The Library::id() of what dlopen has returned.
inline const void* id_of_handle(void* handle) { return static_cast<const link_map*>(handle)->l_ld; }

// Calls dlopen as `caller` would have: the loader tells who asks by the return address, and where it searches
// depends on that.
void* call_loader_for(const void* caller, void* function, const void* first, std::uintptr_t second);

// libc files a library's exit and fork handlers under its __dso_handle, and __cxa_finalize drops them. That
// symbol is hidden, but it is a word that holds its own address. These are all such words; to finalize the
// others does no harm.
std::vector<void*> possible_dso_handles(const Library& library);

}  // namespace platform::glibc
