// The constructor of libckptpmpi-child.so.
#include "files/programs/children.hpp"

namespace {

__attribute__((constructor)) void start_child_library() { files::start_in_child_program(); }

}  // namespace
