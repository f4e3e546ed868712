#include "base/resize.hpp"

#include <algorithm>

namespace base {

std::string Resize::undo(std::string_view saved, std::string_view now) const {
  constexpr const char* kDigits = "0123456789";
  std::string result;
  while (from > 0 && !saved.empty() && !now.empty()) {
    const std::string_view old_number = saved.substr(0, saved.find_first_not_of(kDigits));
    const std::string_view number = now.substr(0, now.find_first_not_of(kDigits));
    const bool is_size =
        old_number == std::to_string(from) && (to ? number == std::to_string(*to) : !number.empty());
    const std::size_t length = std::max<std::size_t>(number.size(), 1);
    result += is_size ? old_number : now.substr(0, length);
    saved.remove_prefix(std::max<std::size_t>(old_number.size(), 1));
    now.remove_prefix(length);
  }
  return result.append(now);
}

}  // namespace base
