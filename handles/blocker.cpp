#include "handles/blocker.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/immortal.hpp"

namespace handles {
namespace {

auto& blockers() { return base::immortal<std::vector<const Blocker*>>(); }

constinit const char* lasting = nullptr;

}  // namespace

Blocker::Blocker(const char* function, const char* until) : function_(function), until_(until) {
  blockers().push_back(this);
}

Blocker::~Blocker() { std::erase(blockers(), this); }

std::string Blocker::refusal() {
  if (lasting != nullptr) {
    return fmt::format(
        "the program has called {}, whose effects cannot be saved; avoid it to take checkpoints", lasting);
  }
  if (blockers().empty()) return {};
  const Blocker& oldest = *blockers().front();
  return fmt::format("{} is in use and cannot be saved; no checkpoint can be taken until {}",
                     oldest.function_, oldest.until_);
}

void block_for_good(const char* function) {
  if (lasting == nullptr) lasting = function;
}

}  // namespace handles
