// A rank's sockets: the links to its parent and children, and its listening port.
//
// Nothing here blocks. A connection that has not proved that it knows the token has two Hellos read from
// it at most; there are only so many of those, for only so long, and the oldest makes room for a new one.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "control/link.hpp"

namespace control {

class Network {
 public:
  class Events {
   public:
    // A peer is named by its rank. Throws base::Error for a malformed message, which breaks the connection.
    virtual void received(int peer, const std::string& message) = 0;
    virtual void link_changed(int peer, bool up) = 0;
    virtual void command_connected(Channel channel) = 0;

   protected:
    ~Events() = default;
  };

  struct Place {
    int rank = 0;
    int ranks = 1;
    Token token;
    Address parent;
    base::Seconds silence{};  // after which a link counts as lost
  };

  Network(const Place& place, base::ScopedFd listener, Events& events);

  void send(int peer, std::string message) { links_.at(index_of(peer)).send(std::move(message)); }
  // Why some link is not up; empty if all are.
  std::string missing_link() const;
  void stop_dialling() { next_dial_ = seqnum::kNever; }

  // Sends and receives on the links that are up. It opens no descriptor.
  void serve_links();
  void add_link_interests(std::vector<pollfd>& fds) const;
  // Accepts and dials.
  void serve_connections(base::Deadline now);
  void add_connection_interests(std::vector<pollfd>& fds) const;
  // When serve_connections() is next due.
  base::Deadline alarm() const;

  // Forgets all descriptors without closing them.
  void disown();

 private:
  struct Pending {
    Channel channel;
    base::Deadline since;
    Handshake handshake;
    std::optional<Hello> welcome{};  // that this rank has sent
  };

  std::size_t index_of(int peer) const;
  void serve_link(std::size_t index);
  void accept(base::Deadline now);
  // True once the connection is dealt with.
  bool greet(Pending& stranger);
  void admit(Channel channel, const Hello& entry, const Hello& welcome);
  void dial(base::Deadline now);
  base::Deadline dial_deadline() const;
  bool needs_parent() const { return place_.rank != 0 && !links_.front().channel(); }

  Place place_;
  Events& events_;
  std::vector<int> peers_;  // the parent, if any, and then the children
  std::vector<Link> links_;
  std::vector<pollfd> ready_;

  base::ScopedFd listener_;
  std::optional<base::Deadline> accept_again_;  // set while descriptors have run out
  std::deque<Pending> strangers_;

  std::optional<Pending> dialled_;
  std::size_t next_ip_ = 0;
  base::Deadline next_dial_;
  base::Clock::duration dial_pause_{};
  int dial_error_ = ETIMEDOUT;
};

}  // namespace control
