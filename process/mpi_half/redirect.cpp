#include "process/mpi_half/redirect.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "process/mpi_half/mpi_memory.hpp"
#include "process/mpi_half/private_libc_state.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

template <class T>
T* marked(T* block) {
  return where == Where::InsideMpi ? static_cast<T*>(mark_block(block)) : block;
}

[[gnu::flatten]] void* on_malloc(std::size_t size) { return marked(std::malloc(size)); }
void* on_calloc(std::size_t count, std::size_t size) { return marked(std::calloc(count, size)); }
void* on_memalign(std::size_t alignment, std::size_t size) { return marked(::memalign(alignment, size)); }
char* on_strdup(const char* text) { return marked(::strdup(text)); }
char* on_strndup(const char* text, std::size_t size) { return marked(::strndup(text, size)); }

// A block that is there already keeps its owner.
void* on_realloc(void* block, std::size_t size) {
  return block == nullptr ? on_malloc(size) : std::realloc(block, size);
}

int on_posix_memalign(void** block, std::size_t alignment, std::size_t size) {
  const int result = ::posix_memalign(block, alignment, size);
  if (result == 0) marked(*block);
  return result;
}

int on_vasprintf(char** text, const char* format, std::va_list arguments) {
  const int length = ::vasprintf(text, format, arguments);
  if (length >= 0) marked(*text);
  return length;
}

int on_checked_vasprintf(char** text, int /*level*/, const char* format, std::va_list arguments) {
  return on_vasprintf(text, format, arguments);
}

int on_asprintf(char** text, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const int length = on_vasprintf(text, format, arguments);
  va_end(arguments);
  return length;
}

int on_checked_asprintf(char** text, int level, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const int length = on_checked_vasprintf(text, level, format, arguments);
  va_end(arguments);
  return length;
}

// UCX's way past its own patches.
void* unpatched_mmap(void* hint, std::size_t size, int protection, int flags, int fd, off_t offset) {
  return reinterpret_cast<void*>(
      ::syscall(SYS_mmap, hint, size, long{protection}, long{flags}, long{fd}, offset));
}

int unpatched_munmap(void* start, std::size_t size) {
  return static_cast<int>(::syscall(SYS_munmap, start, size));
}

// MPI also maps memory outside its calls, from its patch of munmap. Shared mappings need no note: the
// snapshot drops them all.
template <auto Map>
void* on_mmap(void* hint, std::size_t size, int protection, int flags, int fd, off_t offset) {
  const bool is_private = (flags & MAP_TYPE) == MAP_PRIVATE;
  const bool fixed = (flags & MAP_FIXED) != 0;
  if (fixed && !is_private) forget_mpi_mapping(hint, size);
  void* start = Map(hint, size, protection, flags, fd, offset);
  if (start != MAP_FAILED && is_private && !fixed) note_mpi_mapping(start, size);
  return start;
}

template <auto Unmap>
int on_munmap(void* start, std::size_t size) {
  forget_mpi_mapping(start, size);
  return Unmap(start, size);
}

void* on_mremap(void* start, std::size_t size, std::size_t new_size, int flags, void* target) {
  const bool noted = forget_mpi_mapping(start, size);
  void* moved = ::mremap(start, size, new_size, flags, target);
  if (noted && moved != MAP_FAILED) note_mpi_mapping(moved, new_size);
  return moved;
}

// UCX's other way past its patches. Elsewhere syscall() is not redirected: a patch calls it for everybody.
long on_ucx_syscall(long number, void* a, std::size_t b, long c, long d, long e, long f) {
  if (number == SYS_mmap) {
    return reinterpret_cast<long>(
        on_mmap<unpatched_mmap>(a, b, static_cast<int>(c), static_cast<int>(d), static_cast<int>(e), f));
  }
  const bool noted = (number == SYS_munmap || number == SYS_mremap) && forget_mpi_mapping(a, b);
  const long result = ::syscall(number, a, b, c, d, e, f);
  if (noted && number == SYS_mremap && result != -1) {
    note_mpi_mapping(reinterpret_cast<void*>(result), static_cast<std::size_t>(c));
  }
  return result;
}

// 0 if `name` is not redirected.
std::uintptr_t replacement_for(const platform::Library& library, std::string_view name) {
  static const std::array<std::pair<std::string_view, std::uintptr_t>, 19> kForMemory{{
      {"malloc", word(on_malloc)},
      {"calloc", word(on_calloc)},
      {"realloc", word(on_realloc)},
      {"memalign", word(on_memalign)},
      {"aligned_alloc", word(on_memalign)},
      {"posix_memalign", word(on_posix_memalign)},
      {"strdup", word(on_strdup)},
      {"__strdup", word(on_strdup)},
      {"strndup", word(on_strndup)},
      {"asprintf", word(on_asprintf)},
      {"vasprintf", word(on_vasprintf)},
      {"__asprintf_chk", word(on_checked_asprintf)},
      {"__vasprintf_chk", word(on_checked_vasprintf)},
      {"mmap", word(on_mmap<::mmap>)},
      {"mmap64", word(on_mmap<::mmap>)},
      {"munmap", word(on_munmap<::munmap>)},
      {"ucm_orig_mmap", word(on_mmap<unpatched_mmap>)},
      {"ucm_orig_munmap", word(on_munmap<unpatched_munmap>)},
      {"mremap", word(on_mremap)},
  }};
  if (name == "syscall" && library.name().starts_with("libucs.")) return word(on_ucx_syscall);
  if (const std::uintptr_t own = private_version_of(name)) return own;
  const auto* found = std::ranges::find(kForMemory, name, [](const auto& entry) { return entry.first; });
  // UCX's patcher takes these functions' addresses, and unmaps memory behind their backs.
  return found == kForMemory.end() || library.name().starts_with("libucm.") ? 0 : found->second;
}

struct Slot {
  const char* name;
  std::uintptr_t* word;
  std::uintptr_t replacement;
};

std::vector<Slot> slots_of(const platform::Library& library) {
  std::vector<Slot> slots;
  for (const auto table : library.relocations()) {
    for (const platform::RelocationEntry& relocation : table) {
      if (arch::relocation_kind(ELF64_R_TYPE(relocation.r_info)) != arch::Relocation::Binding) continue;
      const platform::Symbol& symbol = library.symbol_of(relocation);
      if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const char* name = library.name_of(symbol);
      if (const std::uintptr_t replacement = replacement_for(library, name)) {
        slots.push_back(
            {name, reinterpret_cast<std::uintptr_t*>(library.base() + relocation.r_offset), replacement});
      }
    }
  }
  return slots;
}

}  // namespace

void redirect_imports(const platform::Library& library) {
  for (const Slot& slot : slots_of(library)) library.write_word(slot.word, slot.replacement);
}

bool imports_are_redirected(const platform::Library& library) {
  return std::ranges::all_of(slots_of(library),
                             [](const Slot& slot) { return *slot.word == slot.replacement; });
}

void restore_imports(const platform::Library& library) {
  for (const Slot& slot : slots_of(library)) {
    if (void* function = ::dlsym(RTLD_DEFAULT, slot.name)) library.write_word(slot.word, word(function));
  }
}

}  // namespace process
