#include "shepherd/neighbours.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cmath>

#include "base/error.hpp"
#include "base/words.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/local_socket.hpp"

namespace shepherd {
namespace {

bool is_own_user(int socket) { return criu_bridge::peer_of(socket).uid == ::geteuid(); }

bool await_any(std::span<pollfd> fds, base::Seconds limit) {
  return ::poll(fds.data(), fds.size(), static_cast<int>(std::ceil(limit.count() * 1000))) > 0;
}

}  // namespace

std::optional<Link> Link::dial(const std::string& address) {
  base::ScopedFd socket = criu_bridge::connect_without_waiting(address);
  if (!socket || !is_own_user(socket.get())) return std::nullopt;
  return Link(std::move(socket));
}

void Link::send(std::string_view message) const {
  criu_bridge::send_bytes(fd(), criu_bridge::frame(message));
}

bool Link::has_news(base::Seconds limit) const {
  pollfd ready{fd(), POLLIN, 0};
  return await_any({&ready, 1}, limit);
}

std::optional<std::string> Link::receive() const { return criu_bridge::read_frame(fd()); }

void Link::hang_up() const { ::shutdown(fd(), SHUT_RDWR); }

bool Neighbours::listen(const std::string& address) {
  listener_ = criu_bridge::listen_at(address);
  return listener_ && ::fcntl(listener_.get(), F_SETFL, O_NONBLOCK) == 0;
}

void Neighbours::stop_listening() {
  listener_.reset();
  callers_.clear();
}

// One at a time, so that strangers who keep calling cannot hold the delegate here.
void Neighbours::accept_callers() {
  base::ScopedFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket && errno == EMFILE)
    base::fail("rank {} needs a descriptor for each rank on its host. Raise `ulimit -n`", rank_);
  if (socket && is_own_user(socket.get())) callers_.emplace_back(std::move(socket));
}

void Neighbours::introduce(Link caller) {
  const std::string hello = caller.receive().value_or("");
  const std::uint64_t number = base::to_number(hello);
  if (hello != std::to_string(number) || number >= static_cast<std::uint64_t>(ranks_)) return;
  const auto rank = static_cast<int>(number);
  if (rank == rank_ || !by_rank_.try_emplace(rank, Neighbour{std::move(caller)}).second)
    base::fail("two processes of this launch take themselves for rank {}", rank);
}

bool Neighbours::hear(base::Seconds limit) {
  std::vector<pollfd> fds;
  fds.reserve(by_rank_.size() + callers_.size() + 1);
  for (const auto& [rank, neighbour] : by_rank_)
    fds.push_back({neighbour.has_left ? -1 : neighbour.link.fd(), POLLIN, 0});
  for (const Link& caller : callers_) fds.push_back({caller.fd(), POLLIN, 0});
  fds.push_back({listener_.get(), POLLIN, 0});
  if (!await_any(fds, limit)) return false;

  bool has_heard = false;
  auto next = fds.begin();
  for (auto& [rank, neighbour] : by_rank_) {
    if (next++->revents == 0) continue;
    has_heard = true;
    const std::optional<std::string> message = neighbour.link.receive();
    neighbour.has_left = !message;
    if (message) neighbour.note = decode_report(*message).note;
  }
  for (Link& caller : std::exchange(callers_, {})) {
    if (next++->revents == 0) {
      callers_.push_back(std::move(caller));
    } else {
      has_heard = true;
      introduce(std::move(caller));
    }
  }
  const std::size_t known = callers_.size();
  if (next->revents != 0) accept_callers();
  return has_heard || callers_.size() > known;
}

std::vector<int> Neighbours::ranks() const {
  std::vector<int> all{rank_};
  for (const auto& [rank, neighbour] : by_rank_) all.push_back(rank);
  return all;
}

// One that has left its note may have died since. That shows in the next round.
Report Neighbours::report(const Note* own) const {
  Report all = own != nullptr ? Report{*own, rank_} : Report{{}, rank_, {rank_}};
  for (const auto& [rank, neighbour] : by_rank_) {
    if (neighbour.note) {
      all.add({*neighbour.note, rank});
    } else if (neighbour.has_left) {
      all.add({note_of_death(rank), rank});
    } else {
      all.awaited.push_back(rank);
    }
  }
  return all;
}

std::vector<int> Neighbours::still_there() const {
  std::vector<int> ranks;
  for (const auto& [rank, neighbour] : by_rank_) {
    if (!neighbour.has_left) ranks.push_back(rank);
  }
  return ranks;
}

void Neighbours::tell(std::string_view message) {
  for (auto& [rank, neighbour] : by_rank_) {
    neighbour.note.reset();
    if (!neighbour.has_left) neighbour.link.send(message);
  }
}

}  // namespace shepherd
