#include "files/hooks/stdio_writes.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <span>

#include "files/hooks/hooks.hpp"
#include "files/mappings/maps.hpp"
#include "files/standard_streams.hpp"

namespace files {
namespace {

using StreamWrite = ssize_t(FILE* stream, const void* data, ssize_t size);
using StreamRead = ssize_t(FILE* stream, void* data, ssize_t size);

constexpr std::size_t kTableSlots = 21;

constinit StreamWrite* libc_write = nullptr;
constinit StreamRead* libc_read = nullptr;
constinit bool tried = false;
constinit bool replaced = false;

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int fd = stream->_fileno;
  if (watch_of(fd) == nullptr) {
    Printing printing(fd, data, static_cast<std::size_t>(size), Printing::From::Buffer);
    return printing.done(libc_write(stream, data, size));
  }
  Writing writing(fd, kAtPosition, static_cast<std::uint64_t>(size), data, Pause::Never);
  return writing.done(libc_write(stream, data, size));
}

ssize_t read_stream(FILE* stream, void* data, ssize_t size) {
  Reading reading(stream->_fileno, Pause::Never);
  return reading.was_interrupted() ? -1 : reading.done(libc_read(stream, data, size), data);
}

template <class Function>
bool replace_slot(const char* table_name, Function* original, Function* ours) {
  auto* table = static_cast<Function**>(::dlsym(RTLD_DEFAULT, table_name));
  if (table == nullptr) return false;
  const std::span slots(table, kTableSlots);
  const auto slot = std::ranges::find(slots, original);
  if (slot == slots.end()) return false;

  const auto address = reinterpret_cast<std::uintptr_t>(&*slot);
  const auto page_size = static_cast<std::size_t>(::getpagesize());
  char* page = reinterpret_cast<char*>(&*slot) - address % page_size;
  const int protection = protection_at(address);
  if (::mprotect(page, page_size, protection | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(ours);
  ::mprotect(page, page_size, protection);
  return true;
}

}  // namespace

bool watch_stdio_writes() {
  if (!tried) {
    tried = true;
    libc_write = reinterpret_cast<StreamWrite*>(::dlsym(RTLD_DEFAULT, "_IO_file_write"));
    libc_read = reinterpret_cast<StreamRead*>(::dlsym(RTLD_DEFAULT, "_IO_file_read"));
    const auto replace_in = [](const char* table) {
      return replace_slot(table, libc_write, write_stream) && replace_slot(table, libc_read, read_stream);
    };
    replaced = libc_write != nullptr && libc_read != nullptr && replace_in("_IO_file_jumps") &&
               replace_in("_IO_wfile_jumps");
  }
  return replaced;
}

}  // namespace files
