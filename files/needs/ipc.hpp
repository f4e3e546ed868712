// System V objects as the kernel has them. The ids here are the kernel's.
#pragma once

#include <sys/ipc.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace files {

// Records hold these numbers.
enum class IpcKind { Semaphores = 0, Queue = 1, Memory = 2 };

struct IpcStatus {
  key_t key = IPC_PRIVATE;
  mode_t mode = 0;
  std::uint64_t size = 0;   // semaphores in a set, bytes that a queue may hold, bytes of a segment
  std::uint64_t stamp = 0;  // when it was made, or last set by a control call
  bool is_used = false;     // a set has seen a semop
  bool is_doomed = false;   // a segment goes with its last attachment
};

// These two fail as the system calls do, with errno.
int ipc_get(IpcKind kind, key_t key, std::uint64_t size, int flags);
std::optional<IpcStatus> ipc_status(IpcKind kind, int id);

bool ipc_exists(IpcKind kind, int id);
void ipc_remove(IpcKind kind, int id);
// Whether a living process has it attached, or was the last to use it.
bool ipc_is_in_use(IpcKind kind, int id);

// Throws base::Error.
std::vector<unsigned short> semaphore_values(int id, std::uint64_t count);

// An object that somebody else has made, as the job last saw it.
struct BorrowedIpc {
  IpcKind kind = IpcKind::Semaphores;
  key_t key = IPC_PRIVATE;
  int id = -1;
  std::uint64_t fingerprint = 0;

  int present_id() const;  // -1 if there is none
};

// Of a set's values or a segment's first bytes. Throws base::Error.
std::uint64_t ipc_fingerprint(IpcKind kind, int id, const IpcStatus& status);

std::string describe_ipc(IpcKind kind, key_t key, int id);  // for a message

}  // namespace files
