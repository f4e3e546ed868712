// The System V objects that the application has made or used, under the ids and keys that it knows.
//
// An object that the job has made is saved by its keeper (ipc_register.hpp), who makes it anew at a restart.
// It then has another id in the kernel, and no key if another job has taken that meanwhile, so the
// interposers translate both. A rank may get an id from a peer long before it uses it, so after a restart
// each rank learns the ids of all of the job's objects on its host.
//
// An object that somebody else has made is never written back. It is treated like an input.
#pragma once

#include <sys/sem.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "files/objects/ipc_register.hpp"

namespace files {

struct IpcObject {
  IpcEntry entry;
  bool is_own = false;                   // this rank is its keeper
  std::map<unsigned short, int> undo{};  // what the kernel will add to each semaphore when this rank ends
};

struct Saved;
struct SavedIpc;
struct State;

// For the holder of the state.
class SystemV {
 public:
  // As semget, msgget and shmget.
  int get(const std::string& dir, IpcKind kind, key_t key, std::uint64_t size, int flags);

  // The kernel's id for the application's, or -1 for an object that is gone. The first notes that it is used.
  int use(IpcKind kind, int id);
  int real_id(IpcKind kind, int id) const;
  key_t key_of(IpcKind kind, int id, key_t kernels) const;
  const IpcObject* with_real_id(IpcKind kind, int real) const;

  // After calls that have succeeded.
  void note_operations(int id, std::span<const sembuf> operations);
  void note_set(const std::string& dir, IpcKind kind, int id);
  void forget_undo(int id, std::optional<unsigned short> semaphore);
  void note_removed(IpcKind kind, int id);

  // In system_v_image.cpp. The first two throw base::Error.
  void save(const State& state, Saved& saved);
  void restore(const State& state, const Saved& saved);
  void finish_restore() noexcept;

  // In a forked child. Unless it `may_keep` them, the objects that it makes count as somebody else's.
  void leave_to_parent(bool may_keep);

  // When the process ends: with its objects in a checkpoint, or having done its work.
  void remove_all() noexcept;
  void bequeath() noexcept;

 private:
  using Name = std::pair<IpcKind, int>;

  bool is_keeper() const;
  IpcRegister& open_register(const std::string& dir);
  const IpcEntry* find(IpcKind kind, int id) const;
  const IpcEntry* find_key(IpcKind kind, key_t key) const;
  int create(IpcKind kind, key_t key, std::uint64_t size, int flags);
  int adopt(IpcKind kind, key_t key, int real);
  bool forget_if_gone(const IpcObject& object) const;
  void forget_gone();
  void make_again(const SavedIpc& saved, IpcEntry& entry);
  void wait_for_peers(const State& state, const Saved& saved);

  std::optional<IpcRegister> register_;
  std::map<Name, IpcObject> objects_;
  std::vector<IpcEntry> resumed_;  // what this host's keepers have made again; those of our own home first
  std::vector<int> doomed_;        // segments to remove once all ranks have attached them
  std::string home_;
  std::size_t next_clearing_ = 0;
  bool watches_exit_ = false;
  bool may_keep_ = true;
};

// Makes the kernel add `amount` to a semaphore when this process ends. False, with errno, if it cannot.
bool add_undo(int real, unsigned short semaphore, int amount);

}  // namespace files
