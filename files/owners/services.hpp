// The clients of name services and of the system log, which live in the C library and its modules.
//
// They keep a socket to their daemon open, and may map its cache. They also expect the daemon to be restarted
// at any time, and then connect again. So a restart gives them what they would have in that case: a socket
// whose peer has gone, and this host's cache or an empty one. They outlive the MPI half, so this holds also
// for what they opened within a call of MPI's.
#pragma once

#include <string_view>

#include "base/scoped_fd.hpp"

namespace files {

// Whether a module of the name service switch is among the caller's callers.
bool called_by_name_service();

bool is_service_socket(int fd);  // by the address of its peer
bool is_service_cache(std::string_view path);

// Throws base::Error.
base::ScopedFd make_hung_up_socket(int type);

}  // namespace files
