// Dumping and restoring without any privilege.
//
// CRIU needs CAP_CHECKPOINT_RESTORE, which an ordinary user has inside a user namespace of their own. For a
// dump, the snapshot moves into a new one and CRIU follows. A restore also sets the pid, which needs a pid
// namespace that belongs to the user namespace, and a /proc that shows it. Shared-memory transports find
// their peers by pid, so all ranks on a host go into the same one. Ranks in separate containers cannot,
// since none may enter another's user namespace. Users and groups keep their numbers throughout.
//
// Neither the writer nor the shepherd enters these namespaces: only children that they spawn there do.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace criu_bridge {

// The host does not grant a namespace, or what is needed in it.
class NoNamespace : public base::Error {
 public:
  explicit NoNamespace(const std::string& what) : base::Error(what + kAdvice) {}

  static constexpr const char* kAdvice = ". 'ckptpmpi doctor' says how to mend that";
};

// Empty by default: this process's own.
struct Namespaces {
  base::ScopedFd user;
  base::ScopedFd pid;
  base::ScopedFd mount;
  base::ScopedFd membership;  // all in the pid namespace are killed once every holder of this has closed it
};

// For a snapshot that has just entered a user namespace.
Namespaces namespaces_for_dump(pid_t snapshot);

// In the mount namespace of `where` alone, makes the file at `path` read as `text`.
void cover_file(const Namespaces& where, const std::string& path, std::string_view text);

// Joins those that `launch` has on this host, or makes them. Keep the result for as long as the rank lives.
Namespaces namespaces_for_restore(std::string_view launch);

// Starts a child of this process inside `where`. It runs `body`, which is async-signal-safe, and exits with
// 127 if that returns. A program that it runs in a user namespace has CAP_CHECKPOINT_RESTORE. For a
// restore it has CAP_SYS_PTRACE too, without which Yama lets CRIU trace only its own descendants.
pid_t spawn_in(const Namespaces& where, const std::function<void()>& body);

// All throw base::Error.

}  // namespace criu_bridge
