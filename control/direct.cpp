#include "control/direct.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <climits>
#include <span>

#include "control/proof.hpp"

namespace control {
namespace {

constexpr base::Seconds kTimeToConnect{3};
constexpr base::Seconds kTimeToProve{10};

bool becomes_ready(int socket, short events, base::Deadline deadline) {
  pollfd wanted{socket, events, 0};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - base::Clock::now()).count();
  return TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(std::clamp<long>(left, 0, INT_MAX)))) > 0;
}

bool say_hello(int socket, const Hello& hello) {
  return ::send(socket, &hello, sizeof hello, MSG_NOSIGNAL) == static_cast<ssize_t>(sizeof hello);
}

bool hear_hello(int socket, Hello& hello, base::Deadline deadline) {
  for (std::span<std::byte> rest = std::as_writable_bytes(std::span(&hello, 1)); !rest.empty();) {
    const ssize_t got =
        becomes_ready(socket, POLLIN, deadline) ? ::recv(socket, rest.data(), rest.size(), 0) : -1;
    if (got <= 0) return false;
    rest = rest.subspan(static_cast<std::size_t>(got));
  }
  return true;
}

void make_plain(int socket) {
  const int on = 1;
  ::fcntl(socket, F_SETFL, 0);
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

base::ScopedFd connect_to(const SocketAddress& place) {
  base::ScopedFd socket(::socket(place.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&place.storage), place.size) != 0 &&
      errno != EINPROGRESS)
    return {};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (becomes_ready(socket.get(), POLLOUT, base::deadline_in(kTimeToConnect)))
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return {};
  make_plain(socket.get());
  return socket;
}

}  // namespace

base::ScopedFd dial_directly(const Address& address, const Token& token, const Call& call,
                             base::Deadline deadline) {
  const Address ordered = nearest_first(address);
  for (const Address::Ip& ip :
       std::span(ordered.ips).first(std::min<std::size_t>(ordered.count, ordered.ips.size()))) {
    base::ScopedFd socket = connect_to(socket_address(ip, ordered.port));
    Handshake handshake(token);
    const Hello own{.from = call.from, .to = call.to, .received = call.purpose};
    Hello welcome;
    if (socket && say_hello(socket.get(), handshake.sign(Handshake::Step::Knock, own)) &&
        hear_hello(socket.get(), welcome, deadline) && handshake.check(Handshake::Step::Welcome, welcome) &&
        say_hello(socket.get(), handshake.sign(Handshake::Step::Entry, own)))
      return socket;
  }
  return {};
}

std::optional<Answered> answer_directly(int listener, const Token& token, int rank, base::Deadline deadline) {
  base::ScopedFd socket(
      becomes_ready(listener, POLLIN, deadline) ? ::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC) : -1);
  if (!socket) return std::nullopt;
  make_plain(socket.get());
  const base::Deadline limit = base::deadline_in(kTimeToProve);
  Handshake handshake(token);
  Hello knock;
  Hello entry;
  if (hear_hello(socket.get(), knock, limit) && handshake.check(Handshake::Step::Knock, knock) &&
      knock.to == rank &&
      say_hello(socket.get(), handshake.sign(Handshake::Step::Welcome, {.from = rank, .to = knock.from})) &&
      hear_hello(socket.get(), entry, limit) && handshake.check(Handshake::Step::Entry, entry))
    return Answered{std::move(socket), {entry.from, entry.to, entry.received}};
  return std::nullopt;
}

}  // namespace control
