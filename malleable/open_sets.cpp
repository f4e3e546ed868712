#include "malleable/open_sets.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "malleable/group.hpp"
#include "runtime/own_checkpoints.hpp"

namespace malleable {
namespace {

constinit std::mutex mutex;
constinit std::atomic<bool> stopping{false};

// Every set that has been open, and whether it is now.
std::map<std::string, bool>& sets() {
  static auto* const instance = new std::map<std::string, bool>;
  return *instance;
}

}  // namespace

OpenSet::OpenSet(std::string name) : name_(std::move(name)) {
  const std::lock_guard lock(mutex);
  first_ = !sets().contains(name_);
  if (std::exchange(sets()[name_], true)) throw Failure{CKPT_DATA_ERR_DUPLICATE, "the set is open already"};
  runtime::set_own_checkpoints(true);
}

OpenSet::~OpenSet() {
  const std::lock_guard lock(mutex);
  sets()[name_] = false;
  // A job that is about to stop for a resize must not leave an image, which would fix its size.
  runtime::set_own_checkpoints(stopping ||
                               std::ranges::any_of(sets(), [](const auto& set) { return set.second; }));
}

void note_told_to_stop() { stopping = true; }

bool told_to_stop() { return stopping; }

}  // namespace malleable
