// The shepherds of one host, and the delegate that speaks for them.
//
// They talk over an abstract Unix socket, which needs no file system and ends with its process. Anybody on
// the host can reach such an address or take it first, so each end makes sure that the other is its own user.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "base/scoped_fd.hpp"
#include "shepherd/notes.hpp"

namespace shepherd {

// One end of the connection between a shepherd and its delegate.
class Link {
 public:
  explicit Link(base::ScopedFd socket) : socket_(std::move(socket)) {}

  // Nothing unless a process of this user listens there. It never waits.
  static std::optional<Link> dial(const std::string& address);

  int fd() const { return socket_.get(); }
  // If the other end has gone, that shows when this one next receives.
  void send(std::string_view message) const;
  // Whether a message, or the end, has come within `limit`.
  bool has_news(base::Seconds limit = {}) const;
  // Nothing at the end.
  std::optional<std::string> receive() const;
  // The other end sees it even if a child has inherited the descriptor.
  void hang_up() const;

 private:
  base::ScopedFd socket_;
};

// The delegate's end. A neighbour first says its rank, and then sends one note in each round.
class Neighbours {
 public:
  Neighbours(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  // False if the address is taken.
  bool listen(const std::string& address);
  void stop_listening();

  // Takes what has come, or else waits for it for up to `limit`. Returns whether anything came.
  bool hear(base::Seconds limit = {});

  // The delegate first, as in a Group.
  std::vector<int> ranks() const;
  // One that has hung up has refused. `own` is null while the delegate is still at work.
  Report report(const Note* own) const;
  std::vector<int> still_there() const;
  // Begins the next round.
  void tell(std::string_view message);

 private:
  struct Neighbour {
    Link link;
    std::optional<Note> note{};
    bool has_left = false;
  };

  void accept_callers();
  void introduce(Link caller);

  int rank_;
  int ranks_;
  base::ScopedFd listener_;
  std::vector<Link> callers_;  // that have yet to say their rank
  std::map<int, Neighbour> by_rank_;
};

}  // namespace shepherd
