// Puts a loaded library back, in place, as the loader had it before its constructors ran.
#pragma once

#include <span>

#include "platform/elf.hpp"

namespace process {

// A private mapping of some of a library's file. By the time of a restart the file may have been replaced,
// but a mapping is saved and restored like the library's own.
class PristineCopy {
 public:
  PristineCopy() = default;
  // Maps the segments that have all of `flags`. Stays empty if the file is not the one that was loaded.
  PristineCopy(const platform::Library& library, std::uint32_t flags);

  explicit operator bool() const { return bytes_ != nullptr; }
  const char* bytes_of(const platform::Segment& segment) const {
    return bytes_ + (segment.p_offset - offset_);
  }
  void unmap();

 private:
  const char* bytes_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
};

// Its writable data comes from the file again and is relocated again. What the loader has bound stays.
// `own_scope_first` says that it was loaded with RTLD_DEEPBIND. Throws base::Error.
void reload_data(const platform::Library& library, const PristineCopy& original, bool own_scope_first);

// The executable has copies of some libraries' variables, and the libraries work on those.
void redo_copy_relocations(std::span<const platform::Library> all,
                           std::span<const platform::Library> reloaded);

// For the calling thread.
void reload_thread_locals(const platform::Library& library);

// Undoes patches to its code. Async-signal-safe, and calls nothing that anyone patches.
void reload_code(const platform::Library& library, const PristineCopy& original);

void run_constructors(const platform::Library& library);

}  // namespace process
