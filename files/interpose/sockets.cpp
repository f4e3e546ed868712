// Calls that make sockets, and those that take or give their addresses.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "files/hooks/object_hooks.hpp"
#include "files/hooks/socket_hooks.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"

using files::PresentAddress;

CKPT_EXPORT int socketpair(int family, int type, int protocol, int ends[2]) noexcept {
  return files::made_pair(CKPT_NEXT(socketpair)(family, type, protocol, ends), ends);
}

CKPT_EXPORT int socket(int family, int type, int protocol) noexcept {
  return files::made_socket(CKPT_NEXT(socket)(family, type, protocol));
}

CKPT_EXPORT int accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  while (true) {
    const int accepted = process::undisturbed([=] { return CKPT_NEXT(accept4)(fd, address, size, flags); });
    if (files::is_admitted(fd, accepted)) return files::made_descriptor(accepted);
    ::close(accepted);
  }
}

CKPT_EXPORT int accept(int fd, sockaddr* address, socklen_t* size) { return ::accept4(fd, address, size, 0); }

CKPT_EXPORT int bind(int fd, const sockaddr* given, socklen_t size) noexcept {
  const PresentAddress address(given, size, PresentAddress::Of::Own);
  if (address.path().empty()) return CKPT_NEXT(bind)(fd, address.get(), address.size());
  files::Naming naming(files::Naming::Change::Make, {AT_FDCWD, address.path().c_str()});
  const int result = naming.done(CKPT_NEXT(bind)(fd, address.get(), address.size()));
  if (result == 0) files::note_bound(fd, address.path());
  return result;
}

CKPT_EXPORT int connect(int fd, const sockaddr* given, socklen_t size) {
  const PresentAddress address(given, size, PresentAddress::Of::Peer);
  return CKPT_NEXT(connect)(fd, address.get(), address.size());
}

CKPT_EXPORT int getsockname(int fd, sockaddr* address, socklen_t* size) noexcept {
  return files::show_former_address(fd, &files::SocketNames::local, address, size)
             ? 0
             : CKPT_NEXT(getsockname)(fd, address, size);
}

CKPT_EXPORT int getpeername(int fd, sockaddr* address, socklen_t* size) noexcept {
  return files::show_former_address(fd, &files::SocketNames::peer, address, size)
             ? 0
             : CKPT_NEXT(getpeername)(fd, address, size);
}
