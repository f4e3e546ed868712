#include "channels/sockets.hpp"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace channels {
namespace {

constexpr int kBufferLocks = 72;  // SO_BUF_LOCK, from Linux 5.14 on
constexpr int kSmallBuffer = 128 << 10;

constexpr auto kLastingOptions = std::to_array<std::pair<int, int>>({
    {SOL_SOCKET, SO_REUSEADDR},
    {SOL_SOCKET, SO_REUSEPORT},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_LINGER},
    {SOL_SOCKET, SO_RCVTIMEO},
    {SOL_SOCKET, SO_SNDTIMEO},
    {SOL_SOCKET, SO_RCVLOWAT},
    {SOL_SOCKET, SO_OOBINLINE},
    {SOL_SOCKET, SO_PASSCRED},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_KEEPIDLE},
    {IPPROTO_TCP, TCP_KEEPINTVL},
    {IPPROTO_TCP, TCP_KEEPCNT},
    {IPPROTO_TCP, TCP_USER_TIMEOUT},
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT},
    {IPPROTO_IPV6, IPV6_V6ONLY},
});

std::string address_by(int fd, int (*ask)(int, sockaddr*, socklen_t*)) {
  std::string address(sizeof(sockaddr_storage), '\0');
  auto size = static_cast<socklen_t>(address.size());
  address.resize(ask(fd, reinterpret_cast<sockaddr*>(address.data()), &size) == 0 ? size : 0);
  return address;
}

std::size_t queued(int fd, unsigned long which) {
  int count = 0;
  return ::ioctl(fd, which, &count) == 0 ? static_cast<std::size_t>(count) : 0;
}

}  // namespace

int option_of(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(fd, level, name, &value, &size);
  return value;
}

bool set_option(int fd, int level, int name, int value) {
  return ::setsockopt(fd, level, name, &value, sizeof value) == 0;
}

int events_of(int fd) {
  pollfd request{fd, POLLIN | POLLPRI | POLLRDHUP, 0};
  return ::poll(&request, 1, 0) > 0 ? request.revents : 0;
}

std::string local_address(int fd) { return address_by(fd, ::getsockname); }
std::string peer_address(int fd) { return address_by(fd, ::getpeername); }

bool bind_to(int fd, std::string_view address) {
  return ::bind(fd, reinterpret_cast<const sockaddr*>(address.data()),
                static_cast<socklen_t>(address.size())) == 0;
}

std::vector<SocketOption> options_of(int fd) {
  std::vector<SocketOption> options;
  for (const auto& [level, name] : kLastingOptions) {
    std::string value(sizeof(timeval), '\0');
    auto size = static_cast<socklen_t>(value.size());
    if (::getsockopt(fd, level, name, value.data(), &size) == 0)
      options.push_back({level, name, value.substr(0, size)});
  }
  return options;
}

// The new socket may be of the other IP family, which lacks some.
void set_options(int fd, const std::vector<SocketOption>& options) {
  for (const SocketOption& option : options)
    ::setsockopt(fd, option.level, option.name, option.value.data(),
                 static_cast<socklen_t>(option.value.size()));
}

std::uint64_t unix_peer_of(std::uint64_t inode) {
  struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
            {AF_UNIX, 0, 0, ~0U, static_cast<std::uint32_t>(inode), UDIAG_SHOW_PEER, {~0U, ~0U}}};
  struct {
    nlmsghdr header;
    unix_diag_msg body;
    rtattr first;  // the peer comes before what is always told
    std::uint32_t value;
    std::array<char, 64> rest;
  } answer{};
  const base::ScopedFd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (::send(kernel.get(), &request, sizeof request, 0) < 0 ||
      ::recv(kernel.get(), &answer, sizeof answer, 0) < 0 || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    base::fail("the kernel does not tell where a Unix socket leads. It needs the module unix_diag");
  return answer.first.rta_type == UNIX_DIAG_PEER ? answer.value : 0;
}

int tcp_state_of(int fd) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_state;
}

std::size_t unsent_bytes(int fd) { return queued(fd, SIOCOUTQ); }

void hurry(int fd) {
  const int no_delay = option_of(fd, IPPROTO_TCP, TCP_NODELAY);
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, no_delay);
  set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
  char first = 0;
  // A read, even one that takes nothing, tells the peer of a wider window.
  if (queued(fd, SIOCINQ) > 0) ::recv(fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);
}

std::string peek_all(int fd) {
  std::string bytes(queued(fd, SIOCINQ), '\0');
  if (!bytes.empty() && ::recv(fd, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT) != std::ssize(bytes))
    base::fail_errno("cannot read what waits in a TCP socket");
  return bytes;
}

Room::Room(int fd)
    : fd_(fd), size_(option_of(fd, SOL_SOCKET, SO_RCVBUF)), locks_(option_of(fd, SOL_SOCKET, kBufferLocks)) {}

// Without privilege SO_RCVBUF reaches only net.core.rmem_max, which is usually small. But the kernel also
// makes room for SO_RCVLOWAT, up to half of the largest net.ipv4.tcp_rmem.
void Room::make_for(std::size_t bytes) {
  const int wanted =
      static_cast<int>(std::min<std::size_t>(queued(fd_, SIOCINQ) + bytes + kSmallBuffer, INT_MAX / 4));
  const int low_water = option_of(fd_, SOL_SOCKET, SO_RCVLOWAT);
  is_changed_ = true;
  set_option(fd_, SOL_SOCKET, kBufferLocks, 0);
  set_option(fd_, SOL_SOCKET, SO_RCVLOWAT, wanted + wanted / 2);
  set_option(fd_, SOL_SOCKET, SO_RCVLOWAT, low_water);
  if (option_of(fd_, SOL_SOCKET, SO_RCVBUF) == size_ && size_ < wanted)
    set_option(fd_, SOL_SOCKET, SO_RCVBUF, wanted);
}

// What has come stays. The kernel doubles the size that it is given.
Room::~Room() {
  if (!is_changed_) return;
  set_option(fd_, SOL_SOCKET, SO_RCVBUF, size_ / 2);
  set_option(fd_, SOL_SOCKET, kBufferLocks, locks_);
}

void shrink_buffers(int fd) {
  for (const int which : {SO_SNDBUF, SO_RCVBUF}) {
    if (option_of(fd, SOL_SOCKET, which) > 2 * kSmallBuffer) set_option(fd, SOL_SOCKET, which, kSmallBuffer);
  }
}

}  // namespace channels
