#include "platform/glibc/streams.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "platform/arch.hpp"
#include "platform/elf.hpp"
#include "platform/procfs.hpp"

namespace platform::glibc {
namespace {

// _IO_lock_t
struct StreamLock {
  int word;
  int depth;
  std::atomic<void*> owner;
};

// _IO_jump_t, as far as it matters.
struct StreamTable {
  std::array<void*, 14> others;
  decltype(StreamTransfers::read) read;
  decltype(StreamTransfers::write) write;
  void* seek;
};

// _IO_FILE_plus
struct WholeStream {
  FILE file;
  const StreamTable* table;
};

// For narrow and for wide characters.
std::array<StreamTable*, 2> stream_tables() {
  return {static_cast<StreamTable*>(::dlsym(RTLD_DEFAULT, "_IO_file_jumps")),
          static_cast<StreamTable*>(::dlsym(RTLD_DEFAULT, "_IO_wfile_jumps"))};
}

template <class Function>
bool replace_slot(Function*& slot, Function* original, Function* ours) {
  if (slot != original) return false;
  if (const std::optional<Library> libc = library_at(&slot))
    libc->write_word(&slot, reinterpret_cast<std::uintptr_t>(ours));
  return slot == ours;
}

// A slot that leads out of glibc has been replaced already.
template <class Function>
bool holds_or_held(Function* slot, Function* original) {
  const std::optional<Library> libc = library_at(reinterpret_cast<const void*>(original));
  return libc &&
         (slot == original || (slot != nullptr && !libc->contains(reinterpret_cast<const void*>(slot))));
}

}  // namespace

bool is_locked_by_this_thread(const FILE* stream) {
  const auto* lock = stream != nullptr ? static_cast<const StreamLock*>(stream->_lock) : nullptr;
  return lock != nullptr && lock->owner == __builtin_thread_pointer();
}

StreamTransfers own_stream_transfers() {
  return {reinterpret_cast<decltype(StreamTransfers::write)>(::dlsym(RTLD_DEFAULT, "_IO_file_write")),
          reinterpret_cast<decltype(StreamTransfers::read)>(::dlsym(RTLD_DEFAULT, "_IO_file_read"))};
}

bool replace_stream_transfers(const StreamTransfers& ours) {
  const StreamTransfers own = own_stream_transfers();
  return std::ranges::all_of(stream_tables(), [&](StreamTable* table) {
    return table != nullptr && replace_slot(table->write, own.write, ours.write) &&
           replace_slot(table->read, own.read, ours.read);
  });
}

bool has_expected_stream_tables() {
  const StreamTransfers own = own_stream_transfers();
  const std::array<StreamTable*, 2> tables = stream_tables();
  const void* const seek = ::dlsym(RTLD_DEFAULT, "_IO_file_seek");
  const auto* const errors = static_cast<const WholeStream*>(::dlsym(RTLD_DEFAULT, "_IO_2_1_stderr_"));
  return errors != nullptr && std::ranges::count(tables, errors->table) != 0 &&
         std::ranges::all_of(tables, [&](const StreamTable* table) {
           return table != nullptr && table->seek == seek && holds_or_held(table->read, own.read) &&
                  holds_or_held(table->write, own.write);
         });
}

}  // namespace platform::glibc
