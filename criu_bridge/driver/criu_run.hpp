// One run of the criu command, which asks for a pipe to this process for each image (its --stream option).
//
// CRIU always runs in its --unprivileged mode, root's too. An image then never depends on who made it, and
// holds no namespace or cgroup of the old allocation. It gets a clean environment, ignores the signals that
// batch systems send to whole jobs, and dies with this process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/scoped_fd.hpp"
#include "criu_bridge/driver/locate.hpp"
#include "criu_bridge/driver/namespaces.hpp"
#include "criu_bridge/driver/owned_child.hpp"
#include "criu_bridge/driver/socket_dir.hpp"

namespace criu_bridge {

// CRIU counts as hung when nothing has moved for this long.
inline constexpr base::Seconds kLongestStall{600};

// Everything throws base::Error.
class CriuRun {
 public:
  enum class Action { Dump, Restore };

  // `place` is as for SocketDir.
  CriuRun(const Criu& criu, const Namespaces& where, const std::string& place, Action action,
          const std::vector<std::string>& options);

  pid_t pid() const { return process_->pid(); }
  int requests() const {
    return socket_.get();
  }                                       // readable when next_request() will not block; -1 after the last
  int end() const { return end_.get(); }  // readable once CRIU has ended

  // The name of the image that CRIU opens next; nothing once it has opened all.
  std::optional<std::string> next_request();
  // In a restore, each request needs this answer first.
  void answer(bool exists);
  // No descriptor if CRIU has gone.
  base::ScopedFd take_pipe();

  // Waits for CRIU and, if it failed, throws the lines of its log that say why.
  void finish();
  void kill() { process_.reset(); }

 private:
  void start(const Criu& criu, const Namespaces& where, const std::vector<std::string>& options);

  std::string path_;
  Action action_;
  std::optional<SocketDir> socket_dir_;  // until CRIU has started
  base::ScopedFd log_;
  base::ScopedFd end_;
  base::ScopedFd socket_;
  // CRIU probes the kernel with children that stop themselves. In a group of its own they can be ended with
  // it, and the kernel has no cause to continue them early, which would hang it.
  std::optional<Lifeline> group_;
  std::optional<OwnedChild> process_;
};

// For the pipe that carries the pages. Best effort: each user has a quota of pipe space.
void widen_pipe(int pipe);

// The first few errors in a log, without those that every unprivileged run has.
std::string explain_log(std::string_view log);

}  // namespace criu_bridge
