// Restoring a snapshot as a child of this process. Everything throws base::Error.
#pragma once

#include <memory>
#include <string>

#include "criu_bridge/driver/images.hpp"
#include "criu_bridge/driver/locate.hpp"
#include "criu_bridge/driver/namespaces.hpp"
#include "criu_bridge/driver/owned_child.hpp"
#include "criu_bridge/driver/pages.hpp"

namespace criu_bridge {

// Use it from the main thread, with SIGPIPE ignored or blocked, and keep it for as long as the process lives.
class Restorer {
 public:
  // All that give the same `launch` on one host restore into the same namespaces, if any are needed. If it is
  // a path, it is also the place for CRIU's socket.
  Restorer(Criu criu, std::string launch) : criu_(std::move(criu)), launch_(std::move(launch)) {}

  // The process sleeps until send_handover(). Throws whatever `pages` throws.
  std::unique_ptr<OwnedChild> restore(Images images, const PageSource& pages);

 private:
  Criu criu_;
  std::string launch_;
  Namespaces namespaces_;
};

}  // namespace criu_bridge
