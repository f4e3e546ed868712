#include "process/files/object_hooks.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "process/files/hooks.hpp"
#include "process/files/maps.hpp"
#include "process/files/state.hpp"

namespace process::files {
namespace {

// Set once the application has a shared mapping, and not before: MPI's own need no note until then.
constinit std::atomic<bool> has_shared_mappings{false};

std::uintptr_t page_end(std::uintptr_t address) {
  const auto page = static_cast<std::uintptr_t>(::getpagesize());
  return (address + page - 1) / page * page;
}

void note_origin(const void* address, std::size_t size, MappingOrigin origin) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  origin.end = page_end(start + size);
  if (origin.kind != MappingOrigin::Kind::Foreign) has_shared_mappings = true;
  if (!has_shared_mappings) return;
  const Locked state;
  set_origin(*state, start, origin);
}

}  // namespace

int made_descriptor(int fd, std::uint64_t detail) {
  const Owner owner = present_owner();
  if (fd < 0 || owner == Owner::Unknown) return fd;
  const auto kept = keep_errno();
  if (const std::optional<Status> status = status_of(fd))
    set_label(fd, {owner, id_of(*status), detail}, false);
  return fd;
}

int made_pair(int result, const int* ends) {
  if (result != 0 || present_owner() == Owner::Unknown) return result;
  for (int end = 0; end < 2; ++end) {
    const std::optional<Status> other = status_of(ends[1 - end]);
    made_descriptor(ends[end], other ? other->st_ino : 0);
  }
  return result;
}

int duplicated(int to, int from) {
  const Owner owner = present_owner();
  if (to < 0 || to == from || owner == Owner::Unknown) return to;
  // A vfork child shares the labels but not the descriptors.
  if (is_on() && ::syscall(SYS_getpid) != state_pid()) return to;
  if (owner == Owner::Foreign && to > STDERR_FILENO && watch_of(from) == nullptr) return made_descriptor(to);
  copy_label(from, to);
  return to;
}

Mapped::Mapped(int flags, int fd, Extent extent)
    : fd_((flags & MAP_ANONYMOUS) != 0 ? -1 : fd), extent_(extent), by_application_(is_application()) {
  if (!by_application_) return;
  unparkable_.emplace();
  const Reshaping reshaping(fd_, extent);
}

void* Mapped::done(void* address) {
  if (address == MAP_FAILED || !is_usable()) return address;
  const auto kept = keep_errno();
  MappingOrigin origin;
  if (by_application_) {
    const std::optional<Status> status = fd_ >= 0 ? status_of(fd_) : std::nullopt;
    origin = {.kind = MappingOrigin::Kind::Anonymous, .may_write = true};
    const std::string path = status ? link_target(proc_path(fd_)) : std::string();
    if (status && is_gpu(path, *status)) {
      origin = {.kind = MappingOrigin::Kind::Gpu, .gpu = path};
    } else if (status && path != "/dev/zero") {
      origin = {MappingOrigin::Kind::File, 0, id_of(*status), birth_of(fd_),
                (::fcntl(fd_, F_GETFL) & O_ACCMODE) == O_RDWR};
    }
  }
  note_origin(address, extent_.size, origin);
  return address;
}

void note_remapped(const void* from, std::size_t old_size, const void* to, std::size_t size) {
  if (to == MAP_FAILED || !has_shared_mappings || !is_application()) return;
  const Locked state;
  const MappingOrigin* found = origin_at(*state, reinterpret_cast<std::uintptr_t>(from));
  if (found == nullptr) return;
  MappingOrigin origin = *found;
  const auto start = reinterpret_cast<std::uintptr_t>(to);
  origin.end = page_end(start + size);
  set_origin(*state, start, origin);
  if (state->journal && origin.may_write && size > old_size) record_mapped(*state->journal, start);
}

void note_semaphore(const void* address) {
  if (address != nullptr && is_application()) {
    note_origin(address, 1, {.kind = MappingOrigin::Kind::Semaphore, .may_write = true});
  }
}

void note_system_v(const void* address, int id) {
  if (address == MAP_FAILED || !is_usable()) return;
  const auto kept = keep_errno();
  shmid_ds segment{};
  ::shmctl(id, IPC_STAT, &segment);
  note_origin(address, std::max<std::size_t>(segment.shm_segsz, 1),
              {.kind = is_application() ? MappingOrigin::Kind::SystemV : MappingOrigin::Kind::Foreign});
}

}  // namespace process::files
