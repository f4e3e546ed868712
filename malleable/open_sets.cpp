#include "malleable/open_sets.hpp"

#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/immortal.hpp"
#include "malleable/group.hpp"
#include "runtime/own_checkpoints.hpp"

namespace malleable {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<std::string> open_names;
  std::map<std::string, OpenSet::Standing> standings;
};

// One for the process, since ckpt_data_open() is given no object that could hold it.
Registry& registry() { return base::immortal<Registry>(); }

}  // namespace

OpenSet::OpenSet(std::string name) : name_(std::move(name)) {
  const std::lock_guard lock(registry().mutex);
  if (!registry().open_names.insert(name_).second)
    throw Failure{CKPT_DATA_ERR_DUPLICATE, "the set is open already"};
  standing_ = &registry().standings[name_];
  runtime::own_checkpoints().in_use = true;
}

void OpenSet::note_outcome(bool is_own) {
  if (standing_->has_failed == is_own) runtime::own_checkpoints().unrestored_sets += is_own ? -1 : 1;
  standing_->is_own = is_own;
  standing_->has_failed = !is_own;
}

OpenSet::~OpenSet() {
  const std::lock_guard lock(registry().mutex);
  registry().open_names.erase(name_);
  // A job that is about to stop for a resize must not leave an image, which would fix its size.
  runtime::own_checkpoints().in_use =
      runtime::own_checkpoints().told_to_stop || !registry().open_names.empty();
}

}  // namespace malleable
