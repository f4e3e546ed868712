// Interposers that keep transfers on sockets whole.
//
// Whatever SA_RESTART says, a handled signal breaks a call on a socket with a timeout off with EINTR, and
// ends one that has moved some of its bytes early. If the signal was ours, the call goes on.
#undef _FORTIFY_SOURCE  // its inline versions of these functions are in the way

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>

#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"

namespace {

// On any other socket a short message is a whole one.
bool waits_for_all(int fd, int flags) {
  int type = 0;
  socklen_t size = sizeof type;
  return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
         ::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

}  // namespace

CKPT_EXPORT ssize_t recvfrom(int fd, void* data, size_t size, int flags, sockaddr* sender,
                             socklen_t* length) {
  const process::InterruptionWatch watch;
  const ssize_t got =
      process::undisturbed([=] { return CKPT_NEXT(recvfrom)(fd, data, size, flags, sender, length); });
  if (got <= 0 || static_cast<size_t>(got) >= size || !watch.only_by_us() || !waits_for_all(fd, flags))
    return got;
  const size_t left = size - static_cast<size_t>(got);
  const ssize_t more = process::undisturbed_transfer(left, [=](size_t done) {
    return CKPT_NEXT(recvfrom)(fd, static_cast<char*>(data) + got + done, left - done, flags, nullptr,
                               nullptr);
  });
  return got + std::max<ssize_t>(more, 0);
}

CKPT_EXPORT ssize_t recv(int fd, void* data, size_t size, int flags) {
  return recvfrom(fd, data, size, flags, nullptr, nullptr);
}

CKPT_EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
  return process::undisturbed([=] { return CKPT_NEXT(recvmsg)(fd, message, flags); });
}

CKPT_EXPORT ssize_t sendto(int fd, const void* data, size_t size, int flags, const sockaddr* to,
                           socklen_t length) {
  return process::undisturbed_transfer(size, [=](size_t done) {
    return CKPT_NEXT(sendto)(fd, static_cast<const char*>(data) + done, size - done, flags, to, length);
  });
}

CKPT_EXPORT ssize_t send(int fd, const void* data, size_t size, int flags) {
  return sendto(fd, data, size, flags, nullptr, 0);
}

CKPT_EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return process::undisturbed_transfer(
      message->msg_iov, message->msg_iovlen, [=] { return CKPT_NEXT(sendmsg)(fd, message, flags); },
      [=](const void* data, size_t size) { return send(fd, data, size, flags); });
}
