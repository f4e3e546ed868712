// The System V objects that the job has made on this host.
//
// The kernel does not say who made an object, and keeps it when its maker dies. So the rank that makes one,
// its keeper, enters it here: a small file in the checkpoint directory. From these the other ranks tell the
// job's objects from other people's, and learn their ids after a restart. A later launch finds in them what a
// killed one has left behind.
//
// A keeper shows that it lives by a lock on the IPC namespace, which all that can reach its objects can see.
// A copy of the checkpoint directory does not inherit the entries: the original job may still be running.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/scoped_fd.hpp"
#include "files/needs/ipc.hpp"

namespace files {

struct IpcEntry {
  IpcKind kind = IpcKind::Semaphores;
  int id = -1;               // as the application knows it
  key_t key = IPC_PRIVATE;   // likewise
  int real = -1;             // the kernel's id; -1 once it is gone
  std::uint64_t serial = 0;  // random, and the same over all restarts
  std::uint64_t stamp = 0;   // IpcStatus::stamp. Ids repeat in a new namespace
  std::uint64_t keeper = 0;  // random for each process
  std::string home{};        // its host at the checkpoint that this launch resumes
};

// Everything throws base::Error.
class IpcRegister {
 public:
  // Removes the objects whose keepers have died.
  explicit IpcRegister(const std::string& dir);

  const std::string& place() const { return place_; }

  void keep(IpcEntry& entry);  // makes this process its keeper
  void update(const IpcEntry& entry) const;
  void strike(const IpcEntry& entry) const noexcept;
  std::vector<IpcEntry> entries() const;

  // Leaves an object alone that has become somebody else's.
  static void remove_stale_object(const IpcEntry& entry);

  // In a restored process, where the descriptor is gone.
  void forget_after_restart() { space_.release(); }

 private:
  std::string path_of(const IpcEntry& entry) const;
  bool lives(std::uint64_t keeper) const;

  base::ScopedFd space_;
  std::uint64_t self_;
  std::string place_;
};

}  // namespace files
