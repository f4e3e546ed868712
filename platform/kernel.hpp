// What process images need of the kernel. Vendors add calls to old kernels, so each is tried, and the version
// counts only for what cannot be tried.
#pragma once

#include <string>

namespace platform {

// Throws base::Error, which names all that is missing.
void require_capable_kernel();

// As `uname -r` prints it.
std::string kernel_release();
bool kernel_is_at_least(unsigned major, unsigned minor);

}  // namespace platform
