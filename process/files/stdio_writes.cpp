#include "process/files/stdio_writes.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <span>

#include "process/files/hooks.hpp"
#include "process/files/maps.hpp"

namespace process::files {
namespace {

using StreamWrite = ssize_t(FILE* stream, const void* data, ssize_t size);

constexpr std::size_t kTableSlots = 21;

constinit StreamWrite* libc_write = nullptr;
constinit bool tried = false;
constinit bool replaced = false;

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int fd = stream->_fileno;
  if (watch_of(fd) == nullptr) return libc_write(stream, data, size);
  const Writing writing(fd, kAtPosition, static_cast<std::uint64_t>(size), Pause::Never);
  return libc_write(stream, data, size);
}

bool replace_slot(const char* table_name) {
  auto* table = static_cast<StreamWrite**>(::dlsym(RTLD_DEFAULT, table_name));
  if (table == nullptr) return false;
  const std::span slots(table, kTableSlots);
  const auto slot = std::ranges::find(slots, libc_write);
  if (slot == slots.end()) return false;

  const auto address = reinterpret_cast<std::uintptr_t>(&*slot);
  const auto page_size = static_cast<std::size_t>(::getpagesize());
  char* page = reinterpret_cast<char*>(&*slot) - address % page_size;
  const int protection = protection_at(address);
  if (::mprotect(page, page_size, protection | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(write_stream);
  ::mprotect(page, page_size, protection);
  return true;
}

}  // namespace

bool watch_stdio_writes() {
  if (!tried) {
    tried = true;
    libc_write = reinterpret_cast<StreamWrite*>(::dlsym(RTLD_DEFAULT, "_IO_file_write"));
    replaced = libc_write != nullptr && replace_slot("_IO_file_jumps") && replace_slot("_IO_wfile_jumps");
  }
  return replaced;
}

}  // namespace process::files
