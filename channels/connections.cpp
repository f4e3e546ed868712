#include "channels/connections.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/words.hpp"
#include "control/direct.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/local_socket.hpp"
#include "files/descriptors/channels.hpp"
#include "store/checksum.hpp"

namespace channels {
namespace {

using criu_bridge::frame;
using criu_bridge::send_bytes;
using files::Channel;

constexpr std::size_t kFitsAnyway = 16 << 10;
constexpr int kMillisecondsPerLook = 100;

// The same at both ends.
std::string name_of_pair(const Socket& socket) { return std::min(socket.name, socket.peer_name); }
std::uint64_t purpose_of(const Socket& socket) { return store::checksum(name_of_pair(socket)); }
std::string unix_address(std::uint64_t name) { return fmt::format("@ckptpmpi-channels-{:x}", name); }

[[noreturn]] void fail_to_connect(const Socket& socket) {
  base::fail("cannot make its connection to rank {} again: {}", socket.peer_rank.value_or(0),
             base::errno_text(errno));
}

// What waits at end 0 must be written by the other end, so it is sent there first.
void tell_contents(int fd, const Socket& socket) {
  const Channel& contents = socket.contents;
  bool is_sent = send_bytes(fd, frame(fmt::format("{} {} {:d}", contents.unread[0].size(), contents.capacity,
                                                  contents.at_end_of_input[0])));
  for (const std::string& message : contents.unread[0]) is_sent = is_sent && send_bytes(fd, frame(message));
  if (!is_sent) fail_to_connect(socket);
}

// Returns the socket's contents, with its peer's as end 1.
Channel hear_contents(int fd, const Socket& socket) {
  const auto next = [&] {
    std::optional<std::string> body = criu_bridge::read_frame(fd);
    if (!body) fail_to_connect(socket);
    return std::move(*body);
  };
  const std::string head = next();
  const std::vector<std::string_view> words = base::split(head, " ");
  Channel both = socket.contents;
  both.capacity = std::max(both.capacity, static_cast<int>(base::to_number(words.at(1))));
  both.at_end_of_input[1] = words.at(2) == "1";
  while (both.unread[1].size() < base::to_number(words.at(0))) both.unread[1].push_back(next());
  return both;
}

void write_for(int writer, const Channel& both, std::size_t reader) {
  for (const std::string& bytes : both.unread.at(reader)) {
    if (!send_bytes(writer, bytes))
      base::fail_errno(
          "cannot put the {} bytes back that were in flight. Raise net.ipv4.tcp_rmem on this host",
          bytes.size());
  }
  if (both.at_end_of_input.at(reader)) ::shutdown(writer, SHUT_WR);
}

std::array<base::ScopedFd, 2> make_tcp_pair() {
  control::Listener place(true);
  const base::ScopedFd listener = place.take_socket();
  const std::string address = local_address(listener.get());
  base::ScopedFd caller(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ::fcntl(listener.get(), F_SETFL, 0);
  bool works = ::connect(caller.get(), reinterpret_cast<const sockaddr*>(address.data()),
                         static_cast<socklen_t>(address.size())) == 0;
  while (works) {
    base::ScopedFd called(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    works = static_cast<bool>(called);
    if (works && peer_address(called.get()) == local_address(caller.get()))
      return {std::move(caller), std::move(called)};
  }
  base::fail_errno("cannot make a TCP connection on loopback");
}

}  // namespace

std::string Door::encode() const { return base::to_hex({reinterpret_cast<const char*>(this), sizeof *this}); }

Door Door::decode(std::string_view text) {
  Door door;
  base::from_hex(text).copy(reinterpret_cast<char*>(&door), sizeof door);
  return door;
}

Connector::Connector(const Saved& saved, base::Seconds patience)
    : saved_(saved), patience_(patience), door_{{}, control::random_token(), store::random_id()} {
  for (const Socket& socket : saved.sockets) {
    if (socket.peer_rank.value_or(saved.rank) >= saved.rank) continue;
    if (socket.family == AF_UNIX && !unix_listener_) {
      unix_listener_ = criu_bridge::listen_at(unix_address(door_.local_name));
      if (!unix_listener_) fail_to_connect(socket);
    } else if (socket.family != AF_UNIX && !tcp_listener_) {
      control::Listener listener(false);
      door_.address = listener.address();
      tcp_listener_ = listener.take_socket();
    }
  }
}

void Connector::make_room(int fd, const Socket& socket) {
  criu_bridge::limit_waits(fd, patience_);
  const std::size_t size = socket.contents.unread[0].empty() ? 0 : socket.contents.unread[0].front().size();
  if (size <= kFitsAnyway) return;
  rooms_.emplace_back(widened_.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, 0)).get()).make_for(size);
}

// Without `peer` the other end is closed.
void Connector::connect_within_rank(const Socket& socket, const Socket* peer) {
  Channel both = socket.contents;
  if (peer != nullptr) {
    both.unread[1] = peer->contents.unread[0];
    both.at_end_of_input[1] = peer->contents.at_end_of_input[0];
    both.capacity = std::max(both.capacity, peer->contents.capacity);
  }
  std::array<base::ScopedFd, 2> ends = socket.family == AF_UNIX ? files::make_channel(both) : make_tcp_pair();
  if (socket.family != AF_UNIX) {
    make_room(ends[0].get(), socket);
    make_room(ends[1].get(), peer != nullptr ? *peer : Socket{});
    write_for(ends[1].get(), both, 0);
    write_for(ends[0].get(), both, 1);
  }
  made_[socket.key] = std::move(ends[0]);
  if (peer != nullptr) made_[peer->key] = std::move(ends[1]);
}

base::ScopedFd Connector::await_call(const Socket& socket) {
  const base::Deadline deadline = base::deadline_in(patience_);
  while (!early_calls_.contains(purpose_of(socket))) {
    if (base::Clock::now() > deadline) errno = ETIMEDOUT, fail_to_connect(socket);
    std::array<pollfd, 2> events{{{tcp_listener_.get(), POLLIN, 0}, {unix_listener_.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), kMillisecondsPerLook);
    if (events[0].revents != 0) {
      if (auto answered =
              control::answer_directly(tcp_listener_.get(), door_.token, saved_.rank, base::Clock::now()))
        early_calls_[answered->call.purpose] = std::move(answered->socket);
    }
    base::ScopedFd local(
        events[1].revents != 0 ? ::accept4(unix_listener_.get(), nullptr, nullptr, SOCK_CLOEXEC) : -1);
    std::uint64_t purpose = 0;
    if (local && criu_bridge::peer_of(local.get()).uid == ::geteuid() &&
        base::read_full(local.get(), &purpose, sizeof purpose) == sizeof purpose)
      early_calls_[purpose] = std::move(local);
  }
  return std::move(early_calls_.extract(purpose_of(socket)).mapped());
}

base::ScopedFd Connector::tcp_to_other_rank(const Socket& socket, const std::vector<Door>& doors) {
  const int peer = socket.peer_rank.value_or(0);
  const Door& door = doors.at(peer);
  base::ScopedFd made = dials(socket) ? control::dial_directly(door.address, door.token,
                                                               {saved_.rank, peer, purpose_of(socket)},
                                                               base::deadline_in(patience_))
                                      : await_call(socket);
  if (!made) errno = EHOSTUNREACH, fail_to_connect(socket);
  make_room(made.get(), socket);
  if (dials(socket)) tell_contents(made.get(), socket);
  const Channel both = hear_contents(made.get(), socket);
  if (!dials(socket)) tell_contents(made.get(), socket);
  write_for(made.get(), both, 1);
  return made;
}

// The one that dials makes the pair, and passes an end on.
base::ScopedFd Connector::unix_to_other_rank(const Socket& socket, const std::vector<Door>& doors) {
  if (!dials(socket)) {
    const base::ScopedFd call = await_call(socket);
    tell_contents(call.get(), socket);
    base::ScopedFd made = criu_bridge::receive_descriptor(call.get());
    if (!made) fail_to_connect(socket);
    return made;
  }
  const base::ScopedFd call =
      criu_bridge::connect_to(unix_address(doors.at(socket.peer_rank.value_or(0)).local_name));
  const std::uint64_t purpose = purpose_of(socket);
  if (!call || !send_bytes(call.get(), {reinterpret_cast<const char*>(&purpose), sizeof purpose}))
    fail_to_connect(socket);
  criu_bridge::limit_waits(call.get(), patience_);
  std::array<base::ScopedFd, 2> ends = files::make_channel(hear_contents(call.get(), socket));
  if (!criu_bridge::send_descriptor(call.get(), ends[1].get())) fail_to_connect(socket);
  return std::move(ends[0]);
}

// All ranks take their connections in one order, so none waits for a rank that waits for it.
std::map<std::uint64_t, base::ScopedFd> Connector::connect_all(const std::vector<Door>& doors) {
  std::multimap<std::string, const Socket*> pairs;
  for (const Socket& socket : saved_.sockets) {
    if (socket.state == Socket::State::Connected && !socket.peer_rank) connect_within_rank(socket, nullptr);
    if (socket.peer_rank) pairs.emplace(name_of_pair(socket), &socket);
  }
  for (auto next = pairs.begin(); next != pairs.end(); ++next) {
    const Socket& socket = *next->second;
    if (socket.peer_rank == saved_.rank) {
      connect_within_rank(socket, socket.name == socket.peer_name ? nullptr : (++next)->second);
    } else {
      made_[socket.key] =
          socket.family == AF_UNIX ? unix_to_other_rank(socket, doors) : tcp_to_other_rank(socket, doors);
    }
  }
  return std::move(made_);
}

}  // namespace channels
