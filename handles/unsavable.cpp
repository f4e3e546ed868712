#include "handles/unsavable.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/immortal.hpp"

namespace handles {
namespace {

// Interposer state.
struct UnsavableUses {
  std::vector<const Unsavable*> live;  // oldest first
  const char* lasting = nullptr;       // the first function whose effects never end
};
UnsavableUses& unsavable_uses() { return base::immortal<UnsavableUses>(); }

}  // namespace

Unsavable::Unsavable(const char* function, const char* until) : function_(function), until_(until) {
  unsavable_uses().live.push_back(this);
}

Unsavable::~Unsavable() { std::erase(unsavable_uses().live, this); }

std::string Unsavable::refusal() {
  if (const char* const lasting = unsavable_uses().lasting) {
    return fmt::format(
        "the program has called {}, whose effects cannot be saved; avoid it to take checkpoints", lasting);
  }
  if (unsavable_uses().live.empty()) return {};
  const Unsavable& oldest = *unsavable_uses().live.front();
  return fmt::format("{} is in use and cannot be saved; no checkpoint can be taken until {}",
                     oldest.function_, oldest.until_);
}

void refuse_checkpoints_for_good(const char* function) {
  const char*& lasting = unsavable_uses().lasting;
  if (lasting == nullptr) lasting = function;
}

}  // namespace handles
