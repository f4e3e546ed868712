// Restoring a snapshot as a child of this process, and others as its descendants. Everything throws
// base::Error.
#pragma once

#include <memory>
#include <string>

#include <optional>
#include <set>
#include <vector>
#include "criu_bridge/driver/images.hpp"
#include "criu_bridge/driver/locate.hpp"
#include "criu_bridge/driver/namespaces.hpp"
#include "criu_bridge/driver/owned_child.hpp"
#include "criu_bridge/driver/pages.hpp"

namespace criu_bridge {

struct ToRestore {
  // By their places in the list. The first is its own parent and leader.
  std::size_t parent = 0;
  std::size_t group_leader = 0;
  std::size_t session_leader = 0;  // itself, or that of its parent
  Images images{};
  PageSource pages{};
  std::optional<int> status{};  // in place of those two, for a process that has ended
};

struct RestoredTree {
  struct Pids {
    pid_t inside = 0;   // as the process sees it
    pid_t outside = 0;  // as this one does
  };

  std::unique_ptr<OwnedChild> first;  // the others end with it, until they are awake
  std::vector<Pids> pids;
};

// Use it from the main thread, with SIGPIPE ignored or blocked, and keep it for as long as the process lives.
class Restorer {
 public:
  // All that give the same `launch` on one host restore into the same namespaces, if any are needed. If it is
  // a path, it is also the place for CRIU's socket.
  Restorer(Criu criu, std::string launch) : criu_(std::move(criu)), launch_(std::move(launch)) {}

  // The process sleeps until send_handover(). Throws whatever `pages` throws.
  std::unique_ptr<OwnedChild> restore(Images images, const PageSource& pages);
  // Each parent comes before its children. None gets one of the pids to `avoid`.
  RestoredTree restore(std::vector<ToRestore> processes, std::set<pid_t> avoid);

 private:
  Criu criu_;
  std::string launch_;
  Namespaces namespaces_;
};

}  // namespace criu_bridge
