// A malleable job stays the same job on another number of ranks, though its arguments and variables may state
// that number, as the {n} of `ckptpmpi run` does.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace base {

struct Resize {
  int from = 0;           // 0: the job cannot be resized
  std::optional<int> to;  // none: the launcher does not say, so any number will do

  // `now`, with the old number of ranks wherever `saved` has that and `now` has the new one.
  std::string undo(std::string_view saved, std::string_view now) const;
};

}  // namespace base
