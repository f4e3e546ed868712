// System V's calls, with the application's ids and keys translated: see system_v.hpp.
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <algorithm>
#include <cstdarg>

#include "files/hooks/object_hooks.hpp"
#include "files/state.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"

namespace {

using files::IpcKind;
using files::is_application;
using files::is_usable;
using files::Locked;

int get_object(IpcKind kind, key_t key, std::uint64_t size, int flags) {
  int error = 0;
  int id = -1;
  {
    const Locked state;
    id = state->objects.system_v.get(state->settings.dir, kind, key, size, flags);
    error = errno;
  }
  if (id < 0) errno = error;
  return id;
}

enum class Touch { Uses, Looks };

// MPI has segments of its own. Any other call from within MPI is that of a signal handler or a callback.
int real_id(IpcKind kind, int id, Touch touch) {
  const bool by_application = is_application();
  if (!by_application && (kind == IpcKind::Memory || !is_usable())) return id;
  const Locked state;
  auto& objects = state->objects.system_v;
  return by_application && touch == Touch::Uses ? objects.use(kind, id) : objects.real_id(kind, id);
}

// The thread may be saved just before the kernel gets the id, which then is a stale one.
template <class Call>
auto with_real_id(IpcKind kind, int id, Call call) {
  while (true) {
    const unsigned restarts = process::self.restarts;
    const auto result = call(real_id(kind, id, Touch::Uses));
    if (result != -1 || errno != EINVAL || process::self.restarts == restarts) return result;
  }
}

// `rights` are in the answer to IPC_STAT.
template <class Call>
int control(IpcKind kind, int id, int command, ipc_perm* rights, Call call) {
  const bool by_application = is_application();
  const process::NoParking until_noted;
  const bool only_looks = command == IPC_STAT || command == IPC_RMID;
  const int result = call(real_id(kind, id, only_looks ? Touch::Looks : Touch::Uses));
  if (result < 0 || !by_application) return result;
  const Locked state;
  auto& objects = state->objects.system_v;
  const bool sets_values = kind == IpcKind::Semaphores && (command == SETVAL || command == SETALL);
  if (command == IPC_STAT && (rights->mode & SHM_DEST) == 0)
    rights->__key = objects.key_of(kind, id, rights->__key);
  if (command == IPC_SET || sets_values) objects.note_set(state->settings.dir, kind, id);
  if (command == IPC_RMID) objects.note_removed(kind, id);
  return result;
}

// A thread that is saved between its semop and this note has lost the kernel's adjustments.
void note_operations(int id, std::span<const sembuf> operations, unsigned restarts) {
  const auto is_undone = [](const sembuf& operation) { return (operation.sem_flg & SEM_UNDO) != 0; };
  if (!is_usable() || std::ranges::none_of(operations, is_undone)) return;
  const Locked state;
  auto& objects = state->objects.system_v;
  objects.note_operations(id, operations);
  if (process::self.restarts == restarts) return;
  for (const sembuf& operation : operations) {
    if (!is_undone(operation)) continue;
    files::add_undo(objects.real_id(IpcKind::Semaphores, id), operation.sem_num, -operation.sem_op);
  }
}

}  // namespace

CKPT_EXPORT int semget(key_t key, int count, int flags) noexcept {
  if (!is_application() || count < 0) return CKPT_NEXT(semget)(key, count, flags);
  return get_object(IpcKind::Semaphores, key, static_cast<std::uint64_t>(count), flags);
}

CKPT_EXPORT int msgget(key_t key, int flags) noexcept {
  return is_application() ? get_object(IpcKind::Queue, key, 0, flags) : CKPT_NEXT(msgget)(key, flags);
}

CKPT_EXPORT int shmget(key_t key, size_t size, int flags) noexcept {
  return is_application() ? get_object(IpcKind::Memory, key, size, flags)
                          : CKPT_NEXT(shmget)(key, size, flags);
}

// The commands that the three below pass on at once take an index into the kernel's table, or nothing.

CKPT_EXPORT int semctl(int id, int semaphore, int command, ...) noexcept {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const auto call = [&](int real) { return CKPT_NEXT(semctl)(real, semaphore, command, argument); };
  if (command == IPC_INFO || command == SEM_INFO || command == SEM_STAT || command == SEM_STAT_ANY)
    return call(id);
  const process::NoParking until_noted;
  const int result = control(IpcKind::Semaphores, id, command, static_cast<ipc_perm*>(argument), call);
  if (result == 0 && (command == SETVAL || command == SETALL) && is_usable()) {
    Locked()->objects.system_v.forget_undo(
        id, command == SETVAL ? std::optional(static_cast<unsigned short>(semaphore)) : std::nullopt);
  }
  return result;
}

CKPT_EXPORT int msgctl(int id, int command, msqid_ds* queue) noexcept {
  const auto call = [&](int real) { return CKPT_NEXT(msgctl)(real, command, queue); };
  if (command == IPC_INFO || command == MSG_INFO || command == MSG_STAT || command == MSG_STAT_ANY)
    return call(id);
  return control(IpcKind::Queue, id, command, reinterpret_cast<ipc_perm*>(queue), call);
}

CKPT_EXPORT int shmctl(int id, int command, shmid_ds* segment) noexcept {
  const auto call = [&](int real) { return CKPT_NEXT(shmctl)(real, command, segment); };
  if (command == IPC_INFO || command == SHM_INFO || command == SHM_STAT || command == SHM_STAT_ANY)
    return call(id);
  return control(IpcKind::Memory, id, command, reinterpret_cast<ipc_perm*>(segment), call);
}

CKPT_EXPORT int semtimedop(int id, sembuf* operations, size_t count, const timespec* timeout) noexcept {
  return process::undisturbed_for(timeout, [=](const timespec* left) {
    return with_real_id(IpcKind::Semaphores, id, [=](int real) {
      const unsigned restarts = process::self.restarts;
      const int result = CKPT_NEXT(semtimedop)(real, operations, count, left);
      if (result == 0) note_operations(id, {operations, count}, restarts);
      return result;
    });
  });
}

CKPT_EXPORT int semop(int id, sembuf* operations, size_t count) noexcept {
  return semtimedop(id, operations, count, nullptr);
}

CKPT_EXPORT ssize_t msgrcv(int id, void* message, size_t size, long type, int flags) {
  return process::undisturbed([=] {
    return with_real_id(IpcKind::Queue, id,
                        [=](int real) { return CKPT_NEXT(msgrcv)(real, message, size, type, flags); });
  });
}

CKPT_EXPORT int msgsnd(int id, const void* message, size_t size, int flags) {
  return process::undisturbed([=] {
    return with_real_id(IpcKind::Queue, id,
                        [=](int real) { return CKPT_NEXT(msgsnd)(real, message, size, flags); });
  });
}

CKPT_HIDE_FROM_DLSYM(ckpt_shmat, shmat);
CKPT_EXPORT void* ckpt_shmat(int id, const void* wanted, int flags) noexcept {
  const int real = real_id(IpcKind::Memory, id, Touch::Uses);
  files::Attached attached(real, flags);
  return attached.done(CKPT_NEXT(shmat)(real, wanted, flags));
}
