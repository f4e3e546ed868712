// The constructor of libckptpmpi-child.so.
#include "process/files/children.hpp"

namespace {

__attribute__((constructor)) void start_child_library() { process::files::start_in_child_program(); }

}  // namespace
