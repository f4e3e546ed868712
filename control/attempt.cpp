#include "control/attempt.hpp"

#include <algorithm>

namespace control {

void add(Totals& into, const Totals& other) {
  into.stored_bytes += other.stored_bytes;
  into.image_bytes += other.image_bytes;
  into.expected_bytes += other.expected_bytes;
  into.pause_seconds = std::max(into.pause_seconds, other.pause_seconds);
  into.write_seconds = std::max(into.write_seconds, other.write_seconds);
}

const char* phase_name(Phase phase) {
  constexpr std::array kNames{"idle", "negotiating", "freezing", "draining", "writing", "committing"};
  return kNames.at(static_cast<std::size_t>(phase));
}

}  // namespace control
