// The bulk of a snapshot: the insides of its large anonymous mappings. The snapshot hands these pages to the
// writer itself and frees them (page_window.hpp), so CRIU finds them untouched.
//
// A page that the snapshot has freed is one that the rank can change without a copy. If the rank has changed
// it already, the host has that much more room. So when room is short, those pages go first, and then the
// ones behind them, which the rank is likely to change next.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include <string>
#include "base/range.hpp"
#include "criu_bridge/driver/pages.hpp"

namespace criu_bridge {

struct Bulk {
  std::vector<base::Range> ranges;  // as `sink` got them
  std::uint64_t zeros = 0;          // bytes that were left out
};

// Takes nothing from a snapshot that cannot serve. Throws base::Error.
Bulk take_bulk(pid_t snapshot, const PageSink& sink, const std::function<bool()>& is_room_short);

// Equal for forks of one program. A restore can share their pages again only if CRIU has dumped them all.
std::string start_of_stack(pid_t snapshot);

}  // namespace criu_bridge
