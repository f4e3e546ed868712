#include "files/mappings/maps.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "backend/family/families.hpp"
#include "base/error.hpp"
#include "files/mappings/contents.hpp"
#include "files/owners/owners.hpp"
#include "files/owners/services.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/loader.hpp"
#include "platform/processes.hpp"

namespace files {
namespace {

using OriginKind = Origin::Kind;

constexpr std::string_view kWindowPrefix = "/dev/shm/ckptpmpi-window-";
// A JVM's counters, for monitors that find them by its pid. After a restart that may be another JVM's.
constexpr std::string_view kJvmCountersPrefix = "/tmp/hsperfdata_";
// MPI's libraries go round the interposers when they have hooked mmap themselves.
bool is_named_by_mpi(std::string_view name) {
  constexpr family::Names kOfNoFamily{"ucx_shm* psm_shm* psm2_shm* psm3_shm* fi_shm* ckptpmpi-*"};
  return kOfNoFamily.matches(name) || family::lists(&family::Facts::shared_memory, name);
}

std::string describe_area(const Area& area) {
  if (area.path.starts_with("/[aio]")) return "a context for the kernel's asynchronous I/O (io_setup)";
  return describe_kernel_object(area.path);
}

bool may_become_writable(const Area& area) {
  const auto protect = [&](int protection) {
    return arch::system_call(SYS_mprotect, area.range.start, area.range.size(), protection) == 0;
  };
  return (area.protection & PROT_WRITE) != 0 ||
         (protect(area.protection | PROT_WRITE) && protect(area.protection));
}

std::string name_of_mapped(const Area& area, bool may_write) {
  return fmt::format("{} {}+{} {}", name_of_contents(area.file), area.offset, area.range.size(), may_write);
}

class MappingSaver {
 public:
  MappingSaver(const State& state, Saved& saved)
      : state_(state), origins_(state.objects.origins), saved_(saved) {}

  void run() {
    for (const Area& area : areas_) {
      if (area.path.starts_with(kWindowPrefix)) saved_.windows.push_back(area.file);
      // The kernel joins neighbours that came from separate calls.
      for (Area part = area; part.range.start < area.range.end;) {
        part.range.end = std::min(area.range.end, origins_.next_change(part.range.start));
        const Origin* origin = origins_.of(part);
        if (origin == nullptr || origin->kind == OriginKind::Device) {
          save_unless_libcs(part, origin);
        } else {
          save(part, *origin);
        }
        part.offset += part.range.size();
        part.range.start = part.range.end;
      }
    }
  }

 private:
  // The snapshot keeps a private copy of libc's caches.
  void save_unless_libcs(const Area& area, const Origin* origin) {
    if (platform::glibc::is_cache({area.range, area.protection, true, area.path})) return;
    save(area, origin != nullptr ? *origin : guess_origin(area));
  }

  // For a mapping that libc, a constructor or a raw system call has made.
  Origin guess_origin(const Area& area) const {
    if (area.is_anonymous()) return {.kind = OriginKind::Anonymous, .may_write = true};
    if (is_mpis(area)) return {};
    if (area.is_system_v()) return {.kind = OriginKind::SystemV, .may_write = may_become_writable(area)};
    if (is_service_cache(area.path)) return {OriginKind::Service};
    Origin origin{OriginKind::File, 0, area.file, 0, may_become_writable(area)};
    if (const std::optional<int> fd = descriptor_of(area)) {
      origin.file = base::id_of(base::status_of(*fd).value_or(base::Status{}));
      origin.born = birth_of(*fd);
    }
    return origin;
  }

  static std::optional<int> descriptor_of(const Area& area) {
    for (const int fd : platform::open_descriptors()) {
      const std::optional<base::Status> status = base::status_of(fd);
      if (status && status->st_ino == area.file.inode && base::link_target(base::proc_path(fd)) == area.path)
        return fd;
    }
    return std::nullopt;
  }

  bool is_mpis(const Area& area) const {
    if (const std::optional<int> fd = descriptor_of(area)) {
      return label_of(*fd, base::status_of(*fd).value_or(base::Status{})).owner == Owner::Foreign;
    }
    if (area.is_system_v() && segment_of(area) != nullptr) return false;
    const std::string name = base::name_of(area.path);
    // Segments have no names, but an MPI that attaches those of its peers has one of its own.
    const auto is_like_it = [&](const Area& other) {
      const Origin* origin = origins_.of(other);
      const bool is_kin = area.is_system_v() ? other.path == area.path : other.file == area.file;
      return is_kin && origin != nullptr && origin->kind == OriginKind::Foreign;
    };
    return std::ranges::any_of(areas_, is_like_it) || is_named_by_mpi(name);
  }

  const SavedIpc* segment_of(const Area& area) const {
    const auto found = std::ranges::find_if(saved_.ipc, [&](const SavedIpc& object) {
      return object.entry.kind == IpcKind::Memory && object.entry.real == static_cast<int>(area.file.inode);
    });
    return found != saved_.ipc.end() ? &*found : nullptr;
  }

  [[noreturn]] static void refuse(const std::string& what) {
    base::fail(
        "the application has mapped {}, which cannot be saved. Checkpoints work again once it has gone",
        what);
  }

  void save(Area area, const Origin& origin) {
    if (origin.kind == OriginKind::Foreign) return;
    if (origin.kind == OriginKind::Device) refuse(origin.name);
    SharedMapping& mapping = saved_.mappings.emplace_back(
        SharedMapping{area.range, area.protection, origin.may_write, area.offset});
    if (origin.kind == OriginKind::SystemV) return save_attachment(mapping, area);
    if (origin.kind == OriginKind::Service) {
      mapping.cache = area.path;
      return;
    }
    if (area.path.starts_with(kJvmCountersPrefix))
      return save_unnamed(mapping, area, area.file, {.is_anonymous = true});
    // Only a file can be found by the other processes that have it.
    if (origin.kind == OriginKind::Anonymous)
      return save_unnamed(mapping, area, area.file,
                          {.name = "anonymous", .is_anonymous = !saved_.sharing.has_members});
    if (!origin.name.empty() && base::inode_at(origin.name) == area.file.inode) area.path = origin.name;
    if (const auto status = base::status_of(area.path); status && status->st_ino == area.file.inode) {
      if (!base::name_of(area.path).starts_with(".nfs")) return save_named(mapping, area, *status);
    }
    if (!is_real_file(area.path, origin.file.device)) refuse(describe_area(area));
    save_unnamed(mapping, area, origin.file, describe_nameless(area.path, origin.born));
  }

  void save_attachment(SharedMapping& mapping, const Area& area) const {
    const SavedIpc* segment = segment_of(area);
    if (segment == nullptr) refuse("System V shared memory by a raw system call");
    const IpcEntry& entry = segment->entry;
    if (segment->maker == SavedIpc::Maker::Stranger && mapping.may_write) {
      base::fail(
          "the application can write to {}, which the job has not made, so it cannot be saved. If an earlier "
          "run "
          "has left it behind, remove it with ipcrm before the job starts",
          describe_ipc(entry.kind, segment->status.key, entry.id));
    }
    mapping.segment = entry.id;
  }

  void save_named(SharedMapping& mapping, const Area& area, const base::Status& status) {
    if (!S_ISREG(status.st_mode)) refuse(describe_device(area.path, status));
    mapping.path = area.path;
    mapping.file = base::id_of(status);
    if (!mapping.may_write || state_.excluded.contains(mapping.path)) return;
    if (!is_copied_by_another(mapping, area)) mapping.contents = copy_named(state_, saved_, area, status);
    saved_.being_written[mapping.path] = status.st_ino;
  }

  void save_unnamed(SharedMapping& mapping, const Area& area, base::FileId id, const Nameless& description) {
    mapping.file = id;
    Nameless& file = saved_.nameless.try_emplace(id, description).first->second;
    const bool was_anonymous = area.is_anonymous() || file.is_anonymous;
    if (was_anonymous) file.contents.end = std::max(file.contents.end, area.offset + area.range.size());
    if (file.is_whole || (!file.is_anonymous && is_copied_by_another(mapping, area))) return;
    const std::string what = was_anonymous ? "anonymous shared memory" : "the shared mapping of " + area.path;
    Contents contents = copy_unnamed(state_, saved_, area, what);
    std::ranges::move(contents.pieces, std::back_inserter(file.contents.pieces));
    if (!was_anonymous) file.contents.end = std::max(file.contents.end, contents.end);
  }

  bool is_copied_by_another(const SharedMapping& mapping, const Area& area) const {
    return saved_.sharing.copied_by_others.contains(name_of_mapped(area, mapping.may_write));
  }

  const State& state_;
  const Origins& origins_;
  Saved& saved_;
  const std::vector<Area> areas_ = shared_areas();
};

}  // namespace

std::vector<std::string> list_mapped_contents(const State& state) {
  std::vector<std::string> names;
  for (const Area& area : shared_areas()) {
    const Origin* origin = state.objects.origins.of(area);
    if (origin != nullptr && (origin->kind == OriginKind::File || origin->kind == OriginKind::Anonymous) &&
        origin->end >= area.range.end)
      names.push_back(name_of_mapped(area, origin->may_write));
  }
  return names;
}

void save_mappings(const State& state, Saved& saved) { MappingSaver(state, saved).run(); }

}  // namespace files
