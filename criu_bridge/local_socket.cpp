#include "criu_bridge/local_socket.hpp"

#include <sys/un.h>

#include <fcntl.h>
#include <array>
#include <cstddef>
#include <cstring>

namespace criu_bridge {
namespace {

using Attach = int (*)(int, const sockaddr*, socklen_t);

base::ScopedFd attached_socket(std::string_view address, Attach attach, int flags = 0) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  const std::size_t length = address.copy(name.sun_path, sizeof name.sun_path - 1);
  if (address.starts_with('@')) name.sun_path[0] = '\0';
  base::ScopedFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&name), size) != 0) return {};
  return socket;
}

// One byte, and room for the descriptor that travels with it.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

}  // namespace

base::ScopedFd listen_at(std::string_view address) {
  base::ScopedFd socket = attached_socket(address, ::bind);
  if (socket && ::listen(socket.get(), SOMAXCONN) != 0) return {};
  return socket;
}

base::ScopedFd connect_to(std::string_view address) { return attached_socket(address, ::connect); }

base::ScopedFd connect_without_waiting(std::string_view address) {
  base::ScopedFd socket = attached_socket(address, ::connect, SOCK_NONBLOCK);
  if (socket && ::fcntl(socket.get(), F_SETFL, 0) != 0) return {};
  return socket;
}

void limit_waits(int socket, base::Seconds limit) {
  const timeval span{static_cast<time_t>(limit.count()), 0};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &span, sizeof span);
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &span, sizeof span);
}

ucred peer_of(int socket) {
  ucred peer{-1, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

bool send_bytes(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

bool send_descriptor(int socket, int fd) {
  Envelope envelope;
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &envelope.header, MSG_NOSIGNAL)) == 1;
}

base::ScopedFd receive_descriptor(int socket) {
  Envelope envelope;
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC)) != 1) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return base::ScopedFd(fd);
}

}  // namespace criu_bridge
