// Joins the images of several snapshots into those of one tree of processes.
//
// Each of a rank's processes is dumped alone, but only one run of CRIU can restore them as each other's
// parents and children.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "criu_bridge/driver/images.hpp"

namespace criu_bridge {

struct Branch {
  // The new ones. A process that leads no session is in its parent's, and each group has its leader.
  pid_t pid = 0;
  pid_t parent = 0;  // 0 for the first
  pid_t group = 0;
  pid_t session = 0;
  const Images* images = nullptr;  // none for a process that has ended
  int status = 0;                  // of that
};

// Each parent comes before its children. Throws base::Error.
Images join_images(std::span<const Branch> tree);
// The image that CRIU then asks for, for the pages of the branch at `index`.
std::string pages_of_branch(std::size_t index);

// Whether CRIU will let the two share the pages that they have in common, as after a fork. It can only for
// those that pass through it.
bool may_share_pages(const Images& parent, const Images& child);

}  // namespace criu_bridge
