// Unix stream sockets, and passing descriptors over them.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "base/clock.hpp"
#include "base/scoped_fd.hpp"

namespace criu_bridge {

// An address that starts with '@' is abstract. Both return no descriptor, with errno set, on failure.
base::ScopedFd listen_at(std::string_view address);
base::ScopedFd connect_to(std::string_view address);
// Fails with EAGAIN if the listener's queue is full. The socket that it returns does block.
base::ScopedFd connect_without_waiting(std::string_view address);

// Makes each later read and write on `socket` fail after that long.
void limit_waits(int socket, base::Seconds limit);

ucred peer_of(int socket);

// These three are async-signal-safe, and never raise SIGPIPE.
bool send_bytes(int socket, std::string_view bytes);
bool send_descriptor(int socket, int fd);
base::ScopedFd receive_descriptor(int socket);  // closed on exec

}  // namespace criu_bridge
