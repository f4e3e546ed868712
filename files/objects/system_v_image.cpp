// System V objects at a checkpoint and at a restart.
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/shm.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/scope_exit.hpp"
#include "files/mappings/contents.hpp"
#include "files/objects/system_v.hpp"
#include "files/owners/areas.hpp"
#include "files/state.hpp"

namespace files {
namespace {

constexpr int kOwnerOnly = 0600;
constexpr base::Seconds kLookForKeepersEvery{0.01};

std::string described(const IpcEntry& entry) { return describe_ipc(entry.kind, entry.key, entry.id); }

// Each with its type in front, as msgsnd takes it.
std::vector<std::string> queued_messages(const IpcEntry& entry) {
  msqid_ds queue{};
  if (::msgctl(entry.real, IPC_STAT, &queue) != 0) base::fail_errno("cannot read {}", described(entry));
  std::vector<std::string> messages;
  std::string room(sizeof(long) + queue.msg_cbytes, '\0');
  while (messages.size() < queue.msg_qnum) {
    const ssize_t size = ::msgrcv(entry.real, room.data(), queue.msg_cbytes,
                                  static_cast<long>(messages.size()), MSG_COPY | IPC_NOWAIT);
    if (size < 0) base::fail_errno("cannot read {}", described(entry));
    messages.push_back(room.substr(0, sizeof(long) + static_cast<std::size_t>(size)));
  }
  return messages;
}

std::vector<Piece> segment_contents(const State& state, Saved& saved, const IpcEntry& entry) {
  const void* start = ::shmat(entry.real, nullptr, SHM_RDONLY);
  if (start == MAP_FAILED) base::fail_errno("cannot read {}", described(entry));
  const base::ScopeExit detach([&] { ::shmdt(start); });
  return copy_unnamed(state, saved, area_at(reinterpret_cast<std::uintptr_t>(start)), described(entry))
      .pieces;
}

void save_contents(const State& state, Saved& saved, SavedIpc& object) {
  const IpcEntry& entry = object.entry;
  if (entry.kind == IpcKind::Semaphores) object.values = semaphore_values(entry.real, object.status.size);
  if (entry.kind == IpcKind::Queue) object.messages = queued_messages(entry);
  if (entry.kind == IpcKind::Memory) object.pieces = segment_contents(state, saved, entry);
}

BorrowedIpc borrow(const IpcObject& object, const IpcStatus& status) {
  const IpcEntry& entry = object.entry;
  const std::string what = describe_ipc(entry.kind, status.key, entry.id);
  if (entry.kind == IpcKind::Queue) {
    base::fail(
        "the application uses {}, which the job has not made, so its messages cannot be saved. If an earlier "
        "run has left it behind, remove it with ipcrm before the job starts",
        what);
  }
  if (std::ranges::any_of(object.undo, [](const auto& undo) { return undo.second != 0; })) {
    base::fail(
        "the application holds {} (SEM_UNDO), which the job has not made, so it cannot be saved until it "
        "lets "
        "go. If an earlier run has left it behind, remove it with ipcrm before the job starts",
        what);
  }
  return {entry.kind, status.key, entry.real, ipc_fingerprint(entry.kind, entry.real, status)};
}

ipc_perm rights_for(const SavedIpc& saved) {
  ipc_perm rights{};
  rights.uid = ::geteuid();
  rights.gid = ::getegid();
  rights.mode = saved.status.mode;
  return rights;
}

// The three below return false, with errno, if they fail.

bool fill_semaphores(int real, const SavedIpc& saved) {
  // Programs wait for a set's first semop, as the sign that its maker has set the values.
  sembuf is_zero{0, 0, IPC_NOWAIT};
  semid_ds set{};
  set.sem_perm = rights_for(saved);
  return (!saved.status.is_used || ::semop(real, &is_zero, 1) == 0) &&
         ::semctl(real, 0, SETALL, saved.values.data()) == 0 && ::semctl(real, 0, IPC_SET, &set) == 0;
}

bool fill_queue(int real, const SavedIpc& saved) {
  msqid_ds queue{};
  if (::msgctl(real, IPC_STAT, &queue) != 0) return false;
  // A queue may have been made smaller than what it held. Only root can make one larger than a new one is.
  const auto resize = [&](std::uint64_t size) {
    queue.msg_qbytes = size;
    return ::msgctl(real, IPC_SET, &queue) == 0;
  };
  const std::uint64_t usual = queue.msg_qbytes;
  const std::uint64_t size =
      saved.status.size <= usual || resize(saved.status.size) ? saved.status.size : usual;
  for (const std::string& message : saved.messages) {
    if (::msgsnd(real, message.data(), message.size() - sizeof(long), IPC_NOWAIT) != 0) return false;
  }
  queue.msg_perm.mode = saved.status.mode;
  return resize(size);
}

bool fill_segment(int real, const SavedIpc& saved) {
  void* start = ::shmat(real, nullptr, 0);
  if (start == MAP_FAILED) return false;
  fill_memory(start, saved.pieces);
  ::shmdt(start);
  shmid_ds segment{};
  segment.shm_perm = rights_for(saved);
  return ::shmctl(real, IPC_SET, &segment) == 0;
}

}  // namespace

void SystemV::save(const State& state, Saved& saved) {
  forget_gone();
  if (objects_.empty()) return;
  const std::vector<IpcEntry> entries = open_register(state.settings.dir).entries();
  saved.ipc_register = register_->place();
  for (auto& [name, object] : objects_) {
    IpcEntry& entry = object.entry;
    if (object.is_own && entry.keeper == 0) register_->keep(entry);
    SavedIpc& image = saved.ipc.emplace_back(SavedIpc{entry});
    if (!ipc_exists(entry.kind, entry.real)) continue;
    const std::optional<IpcStatus> status = ipc_status(entry.kind, entry.real);
    if (!status) base::fail_errno("cannot read {}", described(entry));
    image.status = *status;
    const auto kept = std::ranges::find_if(
        entries, [&](const IpcEntry& other) { return other.kind == entry.kind && other.real == entry.real; });
    if (object.is_own) {
      image.maker = SavedIpc::Maker::ThisRank;
      save_contents(state, saved, image);
    } else if (kept != entries.end()) {
      image.maker = SavedIpc::Maker::Peer;
      image.entry.serial = kept->serial;
      image.entry.key = kept->key;
    } else {
      image.maker = SavedIpc::Maker::Stranger;
      image.borrowed = borrow(object, *status);
    }
  }
}

void SystemV::make_again(const SavedIpc& saved, IpcEntry& entry) {
  const int flags = IPC_CREAT | IPC_EXCL | kOwnerOnly | (entry.kind == IpcKind::Memory ? SHM_NORESERVE : 0);
  if (saved.status.is_doomed) entry.key = IPC_PRIVATE;
  entry.real = ipc_get(entry.kind, entry.key, saved.status.size, flags);
  if (entry.real < 0 && errno == EEXIST)
    entry.real = ipc_get(entry.kind, IPC_PRIVATE, saved.status.size, flags);
  base::ScopeExit remove([&] { ipc_remove(entry.kind, entry.real); });
  const auto fill = entry.kind == IpcKind::Semaphores ? fill_semaphores
                    : entry.kind == IpcKind::Queue    ? fill_queue
                                                      : fill_segment;
  if (entry.real < 0 || !fill(entry.real, saved)) {
    base::fail("cannot make {} again: {}. 'ipcs -l' shows this host's limits", described(entry),
               base::errno_text(errno));
  }
  entry.stamp = ipc_status(entry.kind, entry.real).value_or(IpcStatus{}).stamp;
  register_->keep(entry);
  remove.dismiss();
  if (saved.status.is_doomed) doomed_.push_back(entry.real);
}

// Every rank has made its own objects before it waits for those of others.
void SystemV::wait_for_peers(const State& state, const Saved& saved) {
  const base::Deadline deadline = base::deadline_in(state.settings.timeout);
  std::vector<IpcEntry> entries;
  for (const SavedIpc& image : saved.ipc) {
    if (image.maker != SavedIpc::Maker::Peer) continue;
    const auto made = [&] { return std::ranges::find(entries, image.entry.serial, &IpcEntry::serial); };
    for (bool is_first = true; made() == entries.end(); is_first = false) {
      if (base::Clock::now() > deadline) {
        base::fail("the rank that made {} has not made it again within CKPT_TIMEOUT", described(image.entry));
      }
      if (!is_first) std::this_thread::sleep_for(kLookForKeepersEvery);
      entries = register_->entries();
    }
    objects_.at({image.entry.kind, image.entry.id}).entry.real = made()->real;
  }
}

void SystemV::restore(const State& state, const Saved& saved) {
  if (register_) register_->forget_after_restart();
  home_ = saved.host;
  resumed_.clear();
  // Even a rank without objects clears away what a killed launch made after the checkpoint.
  try {
    register_.emplace(state.settings.dir);
  } catch (const base::Error& error) {
    if (!saved.ipc.empty()) throw;
    base::debug("{}", error.what());
  }
  for (const SavedIpc& image : saved.ipc) {
    IpcObject& object = objects_.at({image.entry.kind, image.entry.id});
    IpcEntry& entry = object.entry;
    // A launch that was told to leave may have ended like one that had succeeded.
    if (object.is_own && saved.ipc_register == register_->place()) IpcRegister::remove_stale_object(entry);
    entry.real = image.maker == SavedIpc::Maker::Stranger ? image.borrowed.present_id() : -1;
    entry.home = home_;
    if (image.maker == SavedIpc::Maker::ThisRank) make_again(image, entry);
    if (image.maker == SavedIpc::Maker::Nobody && object.is_own) register_->keep(entry);
  }
  wait_for_peers(state, saved);
  for (const auto& [name, object] : objects_) {
    for (const auto& [semaphore, amount] : object.undo) {
      if (amount != 0 && object.entry.real >= 0 && !add_undo(object.entry.real, semaphore, amount)) {
        base::fail_errno("cannot put SEM_UNDO back for {}", described(object.entry));
      }
    }
  }
}

void SystemV::finish_restore() noexcept {
  for (const int real : std::exchange(doomed_, {})) ipc_remove(IpcKind::Memory, real);
  try {
    if (register_) resumed_ = register_->entries();
  } catch (const base::Error& error) {
    base::debug("{}", error.what());
  }
  std::stable_partition(resumed_.begin(), resumed_.end(),
                        [&](const IpcEntry& entry) { return entry.home == home_; });
}

}  // namespace files
