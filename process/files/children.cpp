#include "process/files/children.hpp"

#include <cstdlib>

namespace process::files {

bool is_child_program() {
  static const bool is_child = std::getenv("CKPTPMPI_CHILD_OF") != nullptr;
  return is_child;
}

}  // namespace process::files
