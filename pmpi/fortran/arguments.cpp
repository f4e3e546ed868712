#include "pmpi/fortran/arguments.hpp"

namespace pmpi::fortran {

std::string Text::trimmed() const {
  const std::string_view text(field_.data(), field_.size());
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

void Text::assign(std::string_view text) const {
  std::ranges::fill(field_.subspan(text.copy(field_.data(), field_.size())), ' ');
}

}  // namespace pmpi::fortran
