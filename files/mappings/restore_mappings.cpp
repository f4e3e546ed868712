#include <sys/mman.h>
#include <sys/shm.h>

#include "base/error.hpp"
#include "files/mappings/contents.hpp"
#include "files/mappings/maps.hpp"
#include "journal/paths.hpp"
#include "platform/arch.hpp"

namespace files {
namespace {

// NOLINTNEXTLINE(performance-no-int-to-ptr): the address comes from /proc/self/maps
void* start_of(const SharedMapping& mapping) { return reinterpret_cast<void*>(mapping.range.start); }

// Maps the part of `whole` that the application had mapped once more, at its old address.
void map_view(const SharedMapping& mapping, void* whole) {
  const std::size_t size = mapping.range.size();
  void* view = ::mremap(static_cast<char*>(whole) + mapping.offset, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                        start_of(mapping));
  if (view == MAP_FAILED || ::mprotect(view, size, mapping.protection) != 0) {
    base::fail_errno("cannot map shared memory again");
  }
}

void map_zeros(const SharedMapping& mapping) {
  if (::mmap(start_of(mapping), mapping.range.size(), mapping.protection,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
    base::fail_errno("cannot map memory again");
  }
}

class MappingRestore {
 public:
  MappingRestore(State& state, const Saved& saved, NamelessFiles& nameless)
      : state_(state),
        saved_(saved),
        nameless_(nameless),
        aside_(state.settings.dir, saved.checkpoint, fmt::format("-rank-{}", saved.rank)) {}
  MappingRestore(const MappingRestore&) = delete;
  MappingRestore& operator=(const MappingRestore&) = delete;
  ~MappingRestore() {
    for (const auto& [id, whole] : anonymous_) ::munmap(whole, saved_.nameless.at(id).contents.end);
  }

  void restore(const SharedMapping& mapping) {
    if (mapping.segment) return attach(mapping);
    if (!mapping.cache.empty()) return map_cache(mapping);
    if (!mapping.path.empty()) return map_named(mapping);
    if (saved_.nameless.at(mapping.file).is_anonymous) return map_anonymous(mapping);
    map_file(mapping, nameless_.descriptor(mapping.file), Origin::Kind::File);
  }

 private:
  void note(const SharedMapping& mapping, Origin::Kind kind, base::FileId file = {}, std::int64_t born = 0) {
    state_.objects.origins.set(mapping.range.start, {kind, mapping.range.end, file, born, mapping.may_write});
  }

  void map_file(const SharedMapping& mapping, int fd, Origin::Kind kind) {
    const std::optional<base::Status> status = base::status_of(fd);
    if (!status || ::mmap(start_of(mapping), mapping.range.size(), mapping.protection, MAP_SHARED | MAP_FIXED,
                          fd, static_cast<off_t>(mapping.offset)) == MAP_FAILED) {
      base::fail_errno("cannot map {} again", base::link_target(base::proc_path(fd)));
    }
    note(mapping, kind, base::id_of(*status), birth_of(fd));
  }

  void map_named(const SharedMapping& mapping) {
    const std::string path = journal::moved_path(state_.settings.path_map, mapping.path);
    const base::Accepted& accept = state_.settings.accept;
    const bool may_create = mapping.may_write && (accept.files || state_.excluded.contains(path));
    const int flags = (mapping.may_write ? O_RDWR : O_RDONLY) | (may_create ? O_CREAT : 0);
    const base::ScopedFd file = open_again(path, flags, S_IRUSR | S_IWUSR);
    if (!file && !accept.inputs && !accept.files) fail_to_reopen(path);
    if (!file) {
      map_zeros(mapping);
      return;
    }
    if (mapping.contents && !state_.excluded.contains(path)) {
      journal::mark_later_cuts_overtaken(state_.settings.dir, saved_.checkpoint);
      write_back(file.get(), path, mapping.offset, *mapping.contents, aside_);
    }
    map_file(mapping, file.get(), Origin::Kind::File);
  }

  // Its user checks the header before each lookup, and maps the cache anew if that is not the one it knew.
  void map_cache(const SharedMapping& mapping) {
    const base::ScopedFd file(::open(mapping.cache.c_str(), O_RDONLY | O_CLOEXEC));
    const std::optional<base::Status> status = base::status_of(file.get());
    if (status && arch::page_up(base::size_of(*status)) >= mapping.offset + mapping.range.size()) {
      map_file(mapping, file.get(), Origin::Kind::Service);
    } else {
      map_zeros(mapping);
    }
  }

  void map_anonymous(const SharedMapping& mapping) {
    if (!anonymous_.contains(mapping.file)) {
      const Contents& contents = saved_.nameless.at(mapping.file).contents;
      void* whole = ::mmap(nullptr, contents.end, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (whole == MAP_FAILED) base::fail_errno("cannot make shared memory again");
      anonymous_.emplace(mapping.file, whole);
      fill_memory(whole, contents.pieces);
    }
    map_view(mapping, anonymous_.at(mapping.file));
    note(mapping, Origin::Kind::Anonymous);
  }

  void attach(const SharedMapping& mapping) {
    const int id = mapping.segment.value_or(-1);
    const int real = state_.objects.system_v.real_id(IpcKind::Memory, id);
    if (real < 0 && state_.settings.accept.files) return map_zeros(mapping);
    const int flags =
        (mapping.may_write ? 0 : SHM_RDONLY) | ((mapping.protection & PROT_EXEC) != 0 ? SHM_EXEC : 0);
    void* whole = ::shmat(real, nullptr, flags);
    if (whole == MAP_FAILED) base::fail_errno("cannot attach System V shared memory {} again", id);
    map_view(mapping, whole);
    // shmdt would take the view too, if it happened to lie where the segment's own part would.
    ::munmap(whole, ipc_status(IpcKind::Memory, real).value_or(IpcStatus{}).size);
    note(mapping, Origin::Kind::SystemV, {0, static_cast<std::uint64_t>(real)});
  }

  State& state_;
  const Saved& saved_;
  NamelessFiles& nameless_;
  journal::SetAside aside_;
  std::map<base::FileId, void*> anonymous_;
};

}  // namespace

void restore_mappings(State& state, const Saved& saved, NamelessFiles& nameless) {
  state.objects.origins = {};
  MappingRestore restore(state, saved, nameless);
  for (const SharedMapping& mapping : saved.mappings) restore.restore(mapping);
}

}  // namespace files
