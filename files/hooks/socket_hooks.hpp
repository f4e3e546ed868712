// What the interposers do around the calls that take or give a socket's address: see
// descriptors/addresses.hpp.
//
// They keep errno, throw nothing, and do nothing for MPI's sockets and our own.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "files/descriptors/addresses.hpp"
#include "files/hooks/hooks.hpp"

namespace files {

// An address that the application has given, as it is now.
class PresentAddress {
 public:
  enum class Of { Peer, Own };

  PresentAddress(const sockaddr* given, socklen_t size, Of whose);

  const sockaddr* get() const { return moved_ ? reinterpret_cast<const sockaddr*>(moved_->data()) : given_; }
  socklen_t size() const { return moved_ ? static_cast<socklen_t>(moved_->size()) : size_; }
  // Empty unless it is a Unix socket's place in the file system.
  const std::string& path() const { return path_; }

 private:
  const sockaddr* given_;
  socklen_t size_;
  std::optional<std::string> moved_;
  std::string path_;
};

void note_bound(int fd, const std::string& path);

// For getsockname() and getpeername(). Returns false if the kernel's answer is the right one.
bool show_former_address(int fd, std::string SocketNames::*which, sockaddr* address, socklen_t* size);

// Whether a connection that `listener` has accepted could have reached it before the job was restarted.
bool is_admitted(int listener, int accepted);

// In a restored process, and in a program that one starts.
struct State;
void use_redirects(State& state, Redirects redirects);
void use_socket_names(State& state, int fd, SocketNames names);

}  // namespace files
