#include "control/attempt.hpp"

namespace control {

const char* phase_name(Phase phase) {
  constexpr std::array kNames{"idle", "negotiating", "freezing", "draining", "writing", "committing"};
  return kNames.at(static_cast<std::size_t>(phase));
}

}  // namespace control
