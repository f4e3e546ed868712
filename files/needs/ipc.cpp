#include "files/needs/ipc.hpp"

#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"

namespace files {
namespace {

// A segment that is only read may be a database of many gigabytes.
constexpr std::uint64_t kFingerprintedBytes = 1 << 20;

IpcStatus ipc_status_from(const ipc_perm& rights, std::uint64_t size, time_t stamp) {
  return {rights.__key, rights.mode & 0777U, size, static_cast<std::uint64_t>(stamp)};
}

// One that has ended has no command line, even before it is waited for.
bool is_living(int pid) {
  return pid > 0 && !platform::read_kernel_file(fmt::format("/proc/{}/cmdline", pid)).empty();
}

}  // namespace

int ipc_get(IpcKind kind, key_t key, std::uint64_t size, int flags) {
  if (kind == IpcKind::Semaphores) return ::semget(key, static_cast<int>(size), flags);
  return kind == IpcKind::Queue ? ::msgget(key, flags) : ::shmget(key, size, flags);
}

std::optional<IpcStatus> ipc_status(IpcKind kind, int id) {
  if (kind == IpcKind::Semaphores) {
    semid_ds set{};
    if (::semctl(id, 0, IPC_STAT, &set) != 0) return std::nullopt;
    IpcStatus status = ipc_status_from(set.sem_perm, set.sem_nsems, set.sem_ctime);
    status.is_used = set.sem_otime != 0;
    return status;
  }
  if (kind == IpcKind::Queue) {
    msqid_ds queue{};
    if (::msgctl(id, IPC_STAT, &queue) != 0) return std::nullopt;
    return ipc_status_from(queue.msg_perm, queue.msg_qbytes, queue.msg_ctime);
  }
  shmid_ds segment{};
  if (::shmctl(id, IPC_STAT, &segment) != 0) return std::nullopt;
  IpcStatus status = ipc_status_from(segment.shm_perm, segment.shm_segsz, segment.shm_ctime);
  status.is_doomed = (segment.shm_perm.mode & SHM_DEST) != 0;
  return status;
}

bool ipc_exists(IpcKind kind, int id) { return ipc_status(kind, id) || errno == EACCES; }

void ipc_remove(IpcKind kind, int id) {
  if (kind == IpcKind::Semaphores) ::semctl(id, 0, IPC_RMID);
  if (kind == IpcKind::Queue) ::msgctl(id, IPC_RMID, nullptr);
  if (kind == IpcKind::Memory) ::shmctl(id, IPC_RMID, nullptr);
}

bool ipc_is_in_use(IpcKind kind, int id) {
  if (kind == IpcKind::Semaphores) return is_living(::semctl(id, 0, GETPID));
  if (kind == IpcKind::Queue) {
    msqid_ds queue{};
    return ::msgctl(id, IPC_STAT, &queue) == 0 && (is_living(queue.msg_lspid) || is_living(queue.msg_lrpid));
  }
  shmid_ds segment{};
  return ::shmctl(id, IPC_STAT, &segment) == 0 && segment.shm_nattch > 0;
}

std::vector<unsigned short> semaphore_values(int id, std::uint64_t count) {
  std::vector<unsigned short> values(count);
  if (::semctl(id, 0, GETALL, values.data()) != 0) base::fail_errno("cannot read System V semaphores {}", id);
  return values;
}

int BorrowedIpc::present_id() const {
  if (key != IPC_PRIVATE) return ipc_get(kind, key, 0, 0);
  return ipc_exists(kind, id) ? id : -1;
}

std::uint64_t ipc_fingerprint(IpcKind kind, int id, const IpcStatus& status) {
  // Without a key, only its age tells it from another host's object with the same id.
  const std::uint64_t shape = status.size + (status.key == IPC_PRIVATE ? status.stamp : 0);
  if (kind == IpcKind::Semaphores) {
    const std::vector<unsigned short> values = semaphore_values(id, status.size);
    return shape + store::checksum(std::as_bytes(std::span(values)));
  }
  const void* start = ::shmat(id, nullptr, SHM_RDONLY);
  if (start == MAP_FAILED) base::fail_errno("cannot read System V shared memory {}", id);
  const std::uint64_t head =
      store::checksum({static_cast<const std::byte*>(start), std::min(status.size, kFingerprintedBytes)});
  ::shmdt(start);
  return shape + head;
}

std::string describe_ipc(IpcKind kind, key_t key, int id) {
  constexpr std::array kNames{"semaphore set", "message queue", "shared memory"};
  const char* name = kNames.at(static_cast<std::size_t>(kind));
  if (key == IPC_PRIVATE) return fmt::format("the System V {} with id {}", name, id);
  return fmt::format("the System V {} with key {:#010x}", name, static_cast<unsigned>(key));
}

}  // namespace files
