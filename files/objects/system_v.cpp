#include "files/objects/system_v.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "files/hooks/caller.hpp"
#include "files/state.hpp"
#include "process/continuity/identity.hpp"
#include "store/checksum.hpp"

namespace files {
namespace {

// The application's call must not fail for our sake. The next checkpoint tries again, and says why not.
template <class Work>
void if_possible(Work work) {
  const auto kept = keep_errno();
  try {
    work();
  } catch (const base::Error& error) {
    base::debug("{}", error.what());
  }
}

void bequeath_on_success(int status, void* /*unused*/) {
  if (status == 0 && process::is_own_process() && is_usable()) Locked()->objects.system_v.bequeath();
}

}  // namespace

IpcRegister& SystemV::open_register(const std::string& dir) {
  return register_ ? *register_ : register_.emplace(dir);
}

const IpcEntry* SystemV::find(IpcKind kind, int id) const {
  if (const auto known = objects_.find({kind, id}); known != objects_.end()) return &known->second.entry;
  const auto resumed = std::ranges::find_if(
      resumed_, [&](const IpcEntry& entry) { return entry.kind == kind && entry.id == id; });
  return resumed != resumed_.end() ? &*resumed : nullptr;
}

const IpcEntry* SystemV::find_key(IpcKind kind, key_t key) const {
  const auto has_key = [&](const IpcEntry& entry) {
    if (entry.kind != kind || entry.key != key) return false;
    const std::optional<IpcStatus> status = ipc_status(kind, entry.real);
    return status && !status->is_doomed;
  };
  for (const IpcEntry& entry : resumed_) {
    if (with_real_id(kind, entry.real) != nullptr && has_key(entry)) return &entry;
  }
  const auto resumed = std::ranges::find_if(resumed_, has_key);
  return resumed != resumed_.end() ? &*resumed : nullptr;
}

const IpcObject* SystemV::with_real_id(IpcKind kind, int real) const {
  for (const auto& [name, object] : objects_) {
    if (name.first == kind && object.entry.real == real) return &object;
  }
  return nullptr;
}

int SystemV::get(const std::string& dir, IpcKind kind, key_t key, std::uint64_t size, int flags) {
  if (is_keeper()) if_possible([&] { open_register(dir); });
  if (key == IPC_PRIVATE) return create(kind, key, size, flags);
  const bool must_be_new = (flags & IPC_CREAT) != 0 && (flags & IPC_EXCL) != 0;
  if (const IpcEntry* entry = find_key(kind, key)) {
    const bool is_too_small = size > ipc_status(kind, entry->real).value_or(IpcStatus{}).size;
    if (!must_be_new && !is_too_small) return adopt(kind, key, entry->real);
    errno = must_be_new ? EEXIST : EINVAL;
    return -1;
  }
  // Only IPC_EXCL tells who has made it.
  while (true) {
    if ((flags & IPC_CREAT) != 0) {
      const int made = create(kind, key, size, flags | IPC_EXCL);
      if (made >= 0 || errno != EEXIST || must_be_new) return made;
    }
    const int real = ipc_get(kind, key, size, flags & ~IPC_CREAT);
    if (real >= 0) return adopt(kind, key, real);
    if (errno != ENOENT || (flags & IPC_CREAT) == 0) return -1;
  }
}

// A new object's id needs no translation, so it can be passed to any rank.
int SystemV::create(IpcKind kind, key_t key, std::uint64_t size, int flags) {
  if (objects_.size() >= next_clearing_) forget_gone();
  int real = ipc_get(kind, key, size, flags);
  while (real >= 0 && find(kind, real) != nullptr) {
    ipc_remove(kind, real);
    real = ipc_get(kind, key, size, flags);
  }
  if (real < 0) return real;
  IpcObject& object = objects_[{kind, real}] = {{kind, real, key, real, store::random_id()}, is_keeper()};
  if (!object.is_own) return real;
  object.entry.stamp = ipc_status(kind, real).value_or(IpcStatus{}).stamp;
  if (register_) if_possible([&] { register_->keep(object.entry); });
  if (!watches_exit_) watches_exit_ = ::on_exit(bequeath_on_success, nullptr) == 0;
  return real;
}

int SystemV::adopt(IpcKind kind, key_t key, int real) {
  if (const IpcObject* known = with_real_id(kind, real)) return known->entry.id;
  const auto resumed = std::ranges::find_if(
      resumed_, [&](const IpcEntry& entry) { return entry.kind == kind && entry.real == real; });
  IpcEntry entry = resumed != resumed_.end() ? *resumed : IpcEntry{kind, real, key, real};
  // The id may stand for another object here.
  for (const IpcEntry* other = nullptr; (other = find(kind, entry.id)) != nullptr && other->real != real;) {
    entry.id = static_cast<int>((static_cast<unsigned>(entry.id) + INT_MAX / 3) & INT_MAX);
  }
  objects_.emplace(Name(kind, entry.id), IpcObject{entry});
  return entry.id;
}

int SystemV::use(IpcKind kind, int id) {
  const IpcEntry* entry = find(kind, id);
  if (id >= 0 && !objects_.contains({kind, id})) {
    objects_.emplace(Name(kind, id),
                     IpcObject{entry != nullptr ? *entry : IpcEntry{kind, id, IPC_PRIVATE, id}});
  }
  return entry != nullptr ? entry->real : id;
}

int SystemV::real_id(IpcKind kind, int id) const {
  const IpcEntry* entry = find(kind, id);
  return entry != nullptr ? entry->real : id;
}

key_t SystemV::key_of(IpcKind kind, int id, key_t kernels) const {
  const IpcEntry* entry = find(kind, id);
  return entry != nullptr && kernels == IPC_PRIVATE ? entry->key : kernels;
}

void SystemV::note_operations(int id, std::span<const sembuf> operations) {
  const auto known = objects_.find({IpcKind::Semaphores, id});
  if (known == objects_.end()) return;
  for (const sembuf& operation : operations) {
    if ((operation.sem_flg & SEM_UNDO) != 0) known->second.undo[operation.sem_num] -= operation.sem_op;
  }
}

void SystemV::forget_undo(int id, std::optional<unsigned short> semaphore) {
  const auto known = objects_.find({IpcKind::Semaphores, id});
  if (known == objects_.end()) return;
  std::erase_if(known->second.undo, [&](const auto& undo) { return !semaphore || undo.first == *semaphore; });
}

// The call has changed the stamp by which a later launch would know the object.
void SystemV::note_set(const std::string& dir, IpcKind kind, int id) {
  const auto known = objects_.find({kind, id});
  if (known == objects_.end()) return;
  IpcEntry& own = known->second.entry;
  const std::optional<IpcStatus> status = ipc_status(kind, own.real);
  if (!status || status->stamp == own.stamp) return;
  own.stamp = status->stamp;
  if_possible([&] {
    for (IpcEntry& entry : open_register(dir).entries()) {
      if (entry.kind != kind || entry.real != own.real) continue;
      entry.stamp = own.stamp;
      register_->update(entry);
    }
  });
}

// A translated id is remembered for good. In the kernel it may be that of another job's object.
bool SystemV::forget_if_gone(const IpcObject& object) const {
  const IpcEntry& entry = object.entry;
  if (entry.id != entry.real || ipc_exists(entry.kind, entry.real)) return false;
  if (object.is_own && register_) register_->strike(entry);
  return true;
}

void SystemV::forget_gone() {
  std::erase_if(objects_, [&](const auto& known) { return forget_if_gone(known.second); });
  next_clearing_ = 2 * objects_.size() + 1;
}

void SystemV::note_removed(IpcKind kind, int id) {
  const auto known = objects_.find({kind, id});
  if (known != objects_.end() && forget_if_gone(known->second)) objects_.erase(known);
}

// Also those of other ranks, which the launcher may kill as soon as this one has ended.
bool SystemV::is_keeper() const { return may_keep_ && process::is_own_process(); }

void SystemV::leave_to_parent(bool may_keep) {
  may_keep_ = may_keep;
  for (auto& [name, object] : objects_) object = {object.entry};
}

void SystemV::remove_all() noexcept {
  if (!register_ || objects_.empty()) return;
  if_possible([&] {
    for (const IpcEntry& entry : register_->entries()) {
      ipc_remove(entry.kind, entry.real);
      register_->strike(entry);
    }
  });
}

// What a program leaves when it succeeds may be meant for the script's next step.
void SystemV::bequeath() noexcept {
  for (const auto& [name, object] : objects_) {
    if (object.is_own && register_) register_->strike(object.entry);
  }
}

// The two operations are one step, so nobody sees the value change.
bool add_undo(int real, unsigned short semaphore, int amount) {
  const auto change = static_cast<short>(amount);
  std::array<sembuf, 2> pair{sembuf{semaphore, change, IPC_NOWAIT},
                             sembuf{semaphore, static_cast<short>(-change), IPC_NOWAIT | SEM_UNDO}};
  if (::semop(real, pair.data(), pair.size()) == 0) return true;
  std::swap(pair[0], pair[1]);  // the value must stay within its bounds in between
  return ::semop(real, pair.data(), pair.size()) == 0;
}

}  // namespace files
