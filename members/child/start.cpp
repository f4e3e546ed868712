// The constructor of libckptpmpi-child.so.
#include "members/member.hpp"

namespace {

__attribute__((constructor)) void start_child_library() {
  if (const auto inheritance = files::Inheritance::take(files::kChildLibrary))
    return members::start_program(*inheritance);
  files::leave_job();
}

}  // namespace
