#include "process/mpi_half/reload.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/threads.hpp"
#include "platform/next.hpp"

namespace process {
namespace {

using arch::system_call;
using Word = std::uintptr_t;

constexpr long kPackedSizeTag = 35;  // DT_RELRSZ and DT_RELR, which older headers lack
constexpr long kPackedTag = 36;

bool is_loaded_with(const platform::Segment& segment, std::uint32_t flags) {
  return segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags;
}

// The first page has the segment table and the build id.
bool is_file_of(const platform::Library& library, long fd) {
  const platform::Segment* first = library.segment(PT_LOAD);
  std::array<char, arch::kPageSize> page{};
  const std::size_t size = std::min<std::size_t>(page.size(), first->p_filesz);
  if ((first->p_flags & PF_W) != 0) return true;  // patchelf has been at work: the loader changes this page
  const auto* loaded = reinterpret_cast<const char*>(library.range_of(*first).start);
  const std::size_t headers = std::min(size, library.code().start > library.range_of(*first).start
                                                 ? size
                                                 : sizeof(ElfW(Ehdr)) + library.segments().size_bytes());
  return system_call(SYS_pread64, fd, page.data(), size, first->p_offset) == static_cast<long>(size) &&
         std::memcmp(page.data(), loaded, headers) == 0;
}

// Finds symbols as the loader did for one library: in the global scope, and then in the library's own.
class Resolver {
 public:
  Resolver(const platform::Library& library, bool own_scope_first)
      : library_(library),
        handle_(platform::next_dlopen(library.path(), RTLD_LAZY | RTLD_NOLOAD)),
        own_scope_first_(own_scope_first) {}
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver() {
    if (handle_ != nullptr) platform::next_dlclose(handle_);
    ::dlerror();
  }

  // `bound` is the word as it is now. If a scope of the library's own gave that, it comes first.
  std::optional<Word> find(const platform::Symbol& symbol, Word bound) const {
    const bool binds_locally =
        ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || ELF64_ST_VISIBILITY(symbol.st_other) != STV_DEFAULT;
    if (binds_locally && symbol.st_shndx != SHN_UNDEF) return library_.base() + symbol.st_value;
    const Word global = find_in(RTLD_DEFAULT, symbol);
    if (global != 0 && global == bound) return global;
    const Word own = handle_ != nullptr ? find_in(handle_, symbol) : 0;
    if (own != 0 && (own == bound || global == 0 || own_scope_first_)) return own;
    if (global != 0 || ELF64_ST_BIND(symbol.st_info) == STB_WEAK) return global;
    return std::nullopt;
  }

 private:
  // An unversioned definition that comes earlier, such as an interposer's, satisfies a versioned reference.
  Word find_in(void* scope, const platform::Symbol& symbol) const {
    const char* name = library_.name_of(symbol);
    void* const any = ::dlsym(scope, name);
    const char* version = library_.version_needed(symbol);
    void* const exact = version != nullptr ? ::dlvsym(scope, name, version) : nullptr;
    if (exact == nullptr || exact == any) return reinterpret_cast<Word>(any);
    const auto definer = platform::library_at(any);
    return reinterpret_cast<Word>(!definer || definer->contains(exact) ? exact : any);
  }

  const platform::Library& library_;
  void* handle_;
  bool own_scope_first_;
};

// The new contents of a range, built aside: the old ones are needed until the end.
class Draft {
 public:
  Draft(base::Range range, const char* bytes) : range_(range), bytes_(bytes, bytes + range.size()) {}

  bool covers(Word address) const { return range_.contains(address) && address + sizeof(Word) <= range_.end; }
  void set(Word address, Word word) { std::memcpy(&bytes_[address - range_.start], &word, sizeof word); }
  void add(Word address, Word amount) {
    if (covers(address)) set(address, load(&bytes_[address - range_.start]) + amount);
  }
  void keep(Word address, std::size_t size) {
    for (const Word end = address + size; address < end; address += sizeof(Word)) {
      if (covers(address)) set(address, load(reinterpret_cast<const void*>(address)));
    }
  }
  // Pages that have never been written stay shared with the file.
  void commit() const {
    for (Word at = range_.start; at < range_.end; at = arch::page_down(at) + arch::kPageSize) {
      const std::size_t size = std::min(range_.end, arch::page_down(at) + arch::kPageSize) - at;
      auto* const target = reinterpret_cast<void*>(at);
      if (std::memcmp(target, &bytes_[at - range_.start], size) != 0)
        std::memcpy(target, &bytes_[at - range_.start], size);
    }
  }

  static Word load(const void* from) {
    Word word = 0;
    std::memcpy(&word, from, sizeof word);
    return word;
  }

 private:
  base::Range range_;
  std::vector<char> bytes_;
};

// An even word is an address. An odd one is a bitmap of the 63 words that follow.
void relocate_packed(const platform::Library& library, Draft& draft) {
  constexpr int kBits = 8 * sizeof(Word) - 1;
  Word next = 0;
  for (const Word entry :
       std::span(library.address<const Word>(kPackedTag), library.value(kPackedSizeTag) / sizeof(Word))) {
    if ((entry & 1) == 0) {
      draft.add(library.base() + entry, library.base());
      next = library.base() + entry + sizeof(Word);
      continue;
    }
    for (int bit = 0; bit < kBits; ++bit) {
      if (((entry >> (bit + 1)) & 1) != 0) draft.add(next + bit * sizeof(Word), library.base());
    }
    next += kBits * sizeof(Word);
  }
}

void relocate(const platform::Library& library, const Resolver& resolver,
              const platform::RelocationEntry& relocation, Draft& draft) {
  const Word address = library.base() + relocation.r_offset;
  if (!draft.covers(address)) return;
  switch (arch::relocation_kind(ELF64_R_TYPE(relocation.r_info))) {
    case arch::Relocation::Relative:
      return draft.set(address, library.base() + relocation.r_addend);
    case arch::Relocation::Absolute: {
      const Word bound = Draft::load(reinterpret_cast<const void*>(address)) - relocation.r_addend;
      return draft.set(
          address, resolver.find(library.symbol_of(relocation), bound).value_or(bound) + relocation.r_addend);
    }
    case arch::Relocation::WideBinding:
      return draft.keep(address, 2 * sizeof(Word));
    default:
      return draft.keep(address, sizeof(Word));
  }
}

void clear(base::Range range) {
  const base::Range pages{std::min(arch::page_up(range.start), range.end), arch::page_down(range.end)};
  const bool dropped =
      pages.start < pages.end && system_call(SYS_madvise, pages.start, pages.size(), MADV_DONTNEED) == 0;
  const auto zero = [](Word start, Word end) { std::memset(reinterpret_cast<void*>(start), 0, end - start); };
  zero(range.start, dropped ? pages.start : range.end);
  if (dropped) zero(pages.end, range.end);
}

}  // namespace

PristineCopy::PristineCopy(const platform::Library& library, std::uint32_t flags) {
  base::Range wanted{~Word{0}, 0};
  for (const platform::Segment& segment : library.segments()) {
    if (!is_loaded_with(segment, flags)) continue;
    wanted = {std::min<Word>(wanted.start, arch::page_down(segment.p_offset)),
              std::max<Word>(wanted.end, segment.p_offset + segment.p_filesz)};
  }
  if (wanted.start >= wanted.end) wanted = {0, 1};
  const long fd = system_call(SYS_openat, AT_FDCWD, library.path(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  const long mapped = is_file_of(library, fd)
                          ? system_call(SYS_mmap, 0, wanted.size(), PROT_READ, MAP_PRIVATE, fd, wanted.start)
                          : -1;
  system_call(SYS_close, fd);
  if (mapped < 0) return;
  bytes_ = reinterpret_cast<const char*>(mapped);
  offset_ = wanted.start;
  size_ = wanted.size();
}

void PristineCopy::unmap() {
  if (bytes_ != nullptr) system_call(SYS_munmap, bytes_, size_);
  bytes_ = nullptr;
}

void reload_data(const platform::Library& library, const PristineCopy& original, bool own_scope_first) {
  if (!original)
    base::fail("{} cannot be reset: its file was replaced or unreadable when MPI started", library.path());
  const Resolver resolver(library, own_scope_first);
  const base::Range relro = library.read_only_after_loading();
  for (const platform::Segment& segment : library.segments()) {
    if (!is_loaded_with(segment, PF_W)) continue;
    const base::Range whole = library.range_of(segment);
    const bool begins_read_only = relro.start < whole.end && relro.end > whole.start;
    const Word start = begins_read_only ? relro.end : whole.start;
    const Word file_end = whole.start + segment.p_filesz;
    if (start < file_end) {
      Draft draft({start, file_end}, original.bytes_of(segment) + (start - whole.start));
      relocate_packed(library, draft);
      for (const auto table : library.relocations()) {
        for (const platform::RelocationEntry& relocation : table)
          relocate(library, resolver, relocation, draft);
      }
      draft.keep(reinterpret_cast<Word>(library.address<Word>(DT_PLTGOT)),
                 arch::kLoadersOwnSlots * sizeof(Word));
      draft.keep(reinterpret_cast<Word>(library.id()), library.segment(PT_DYNAMIC)->p_memsz);
      draft.commit();
    }
    if (std::max(start, file_end) < whole.end) clear({std::max(start, file_end), whole.end});
  }
}

void redo_copy_relocations(std::span<const platform::Library> all,
                           std::span<const platform::Library> reloaded) {
  const platform::Library& executable = all.front();
  for (const platform::RelocationEntry& relocation : executable.data_relocations()) {
    if (arch::relocation_kind(ELF64_R_TYPE(relocation.r_info)) != arch::Relocation::Copy) continue;
    const platform::Symbol& copy = executable.symbol_of(relocation);
    const Word target = executable.base() + relocation.r_offset;
    const platform::SymbolName name(executable.name_of(copy));
    const platform::Library* definer = platform::first_definer(all.subspan(1), name);
    if (definer == nullptr || executable.read_only_after_loading().contains(target) ||
        std::ranges::find(reloaded, definer->id(), &platform::Library::id) == reloaded.end()) {
      continue;
    }
    const platform::Symbol& source = *definer->definition(name);
    std::memcpy(reinterpret_cast<void*>(target),
                reinterpret_cast<const void*>(definer->base() + source.st_value),
                std::min(copy.st_size, source.st_size));
  }
}

void reload_thread_locals(const platform::Library& library) {
  const platform::Segment* image = library.segment(PT_TLS);
  if (image == nullptr || library.thread_local_module() == 0) return;
  auto* block = static_cast<char*>(platform::glibc::thread_local_block(library.thread_local_module()));
  std::memcpy(block, reinterpret_cast<const void*>(library.range_of(*image).start), image->p_filesz);
  std::memset(block + image->p_filesz, 0, image->p_memsz - image->p_filesz);
}

void reload_code(const platform::Library& library, const PristineCopy& original) {
  for (const platform::Segment& segment : library.segments()) {
    if (!original || !is_loaded_with(segment, PF_X)) continue;
    const Word start = library.range_of(segment).start;
    for (Word at = start; at < start + segment.p_filesz; at = arch::page_down(at) + arch::kPageSize) {
      const Word page = arch::page_down(at);
      const std::size_t size = std::min(start + segment.p_filesz, page + arch::kPageSize) - at;
      const char* wanted = original.bytes_of(segment) + (at - start);
      if (std::memcmp(reinterpret_cast<const void*>(at), wanted, size) == 0) continue;
      if (system_call(SYS_mprotect, page, arch::kPageSize, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) continue;
      std::memcpy(reinterpret_cast<void*>(at), wanted, size);
      system_call(SYS_mprotect, page, arch::kPageSize, PROT_READ | PROT_EXEC);
    }
  }
}

void run_constructors(const platform::Library& library) {
  using Constructor = void(int, char**, char**);
  // A constructor may keep the pointer.
  static std::array<char*, 2> arguments{program_invocation_name, nullptr};
  if (auto* first = library.address<Constructor>(DT_INIT)) first(1, arguments.data(), environ);
  for (Constructor* constructor : std::span(library.address<Constructor* const>(DT_INIT_ARRAY),
                                            library.value(DT_INIT_ARRAYSZ) / sizeof(Word))) {
    constructor(1, arguments.data(), environ);
  }
}

}  // namespace process
