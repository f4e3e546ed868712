#include "malleable/open_sets.hpp"

#include <mutex>
#include <set>
#include <utility>

#include "base/immortal.hpp"
#include "malleable/group.hpp"
#include "runtime/own_checkpoints.hpp"

namespace malleable {
namespace {

constinit std::mutex mutex;

auto& open_names() { return base::immortal<std::set<std::string>, OpenSet>(); }

}  // namespace

OpenSet::OpenSet(std::string name) : name_(std::move(name)) {
  const std::lock_guard lock(mutex);
  if (!open_names().insert(name_).second) throw Failure{CKPT_DATA_ERR_DUPLICATE, "the set is open already"};
  runtime::set_own_checkpoints(true);
}

OpenSet::~OpenSet() {
  const std::lock_guard lock(mutex);
  open_names().erase(name_);
  // A job that is about to stop for a resize must not leave an image, which would fix its size.
  runtime::set_own_checkpoints(runtime::told_to_stop() || !open_names().empty());
}

}  // namespace malleable
