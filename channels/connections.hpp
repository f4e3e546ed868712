// Makes connected sockets again, with what was in flight. Everything throws base::Error.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/scoped_fd.hpp"
#include "channels/saved.hpp"
#include "channels/sockets.hpp"
#include "control/address.hpp"

namespace channels {

// How the other ranks reach this one.
struct Door {
  control::Address address;
  control::Token token;
  std::uint64_t local_name = 0;  // of a Unix socket

  std::string encode() const;
  static Door decode(std::string_view text);
};

// Keep it until all ranks have made theirs: it holds the room for what they write.
class Connector {
 public:
  Connector(const Saved& saved, base::Seconds patience);

  Door door() const { return door_; }
  // On all ranks at once. Returns the sockets by key.
  std::map<std::uint64_t, base::ScopedFd> connect_all(const std::vector<Door>& doors);

 private:
  void connect_within_rank(const Socket& socket, const Socket* peer);
  base::ScopedFd tcp_to_other_rank(const Socket& socket, const std::vector<Door>& doors);
  base::ScopedFd unix_to_other_rank(const Socket& socket, const std::vector<Door>& doors);
  base::ScopedFd await_call(const Socket& socket);
  void make_room(int fd, const Socket& socket);
  bool dials(const Socket& socket) const { return saved_.rank < socket.peer_rank; }

  const Saved& saved_;
  base::Seconds patience_;
  Door door_;
  base::ScopedFd tcp_listener_;
  base::ScopedFd unix_listener_;
  std::map<std::uint64_t, base::ScopedFd> early_calls_;  // by purpose
  std::map<std::uint64_t, base::ScopedFd> made_;
  std::list<base::ScopedFd> widened_;
  std::list<Room> rooms_;
};

}  // namespace channels
