#include "process/files/owners.hpp"

#include <array>

namespace process::files {
namespace {

// The kernel's default ceiling. Only the pages in use take memory.
constexpr int kMostDescriptors = 1 << 20;

struct Slot {
  Label label;
  Watch watch;
};

constinit std::array<Slot, kMostDescriptors> slots{};

Slot* slot_of(int fd) {
  return fd >= 0 && fd < kMostDescriptors ? &slots[static_cast<std::size_t>(fd)] : nullptr;
}

}  // namespace

void set_label(int fd, const Label& label, bool watched) {
  if (Slot* slot = slot_of(fd)) slot->label = label;
  set_watched(fd, watched);
}

void copy_label(int from, int to) {
  const Slot* slot = slot_of(from);
  set_label(to, slot != nullptr ? slot->label : Label{}, watch_of(from) != nullptr);
}

Label label_of(int fd, const Status& status) {
  const Slot* slot = slot_of(fd);
  return slot != nullptr && slot->label.file == id_of(status) ? slot->label : Label{};
}

Watch* watch_of(int fd) {
  Slot* slot = slot_of(fd);
  return slot != nullptr && slot->watch.watched.load(std::memory_order_relaxed) ? &slot->watch : nullptr;
}

void set_watched(int fd, bool watched) {
  if (Slot* slot = slot_of(fd)) {
    slot->watch.epoch.store(0, std::memory_order_relaxed);
    slot->watch.watched.store(watched, std::memory_order_relaxed);
  }
}

}  // namespace process::files
