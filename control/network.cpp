#include "control/network.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "control/tree.hpp"

namespace control {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kMostStrangers = 32;
constexpr seconds kTimeToConnect{3};
constexpr seconds kTimeToGreet{15};
constexpr base::Clock::duration kShortestPause = milliseconds(50);
constexpr base::Clock::duration kLongestPause = seconds(2);

}  // namespace

Network::Network(const Place& place, base::ScopedFd listener, Events& events)
    : place_(place),
      events_(events),
      peers_(children_of(place.rank, place.ranks)),
      listener_(std::move(listener)) {
  if (place.rank != kRoot) {
    peers_.insert(peers_.begin(), parent_of(place.rank));
    place_.parent = nearest_first(place.parent);
  }
  links_.resize(peers_.size());
}

std::string Network::missing_link() const {
  if (needs_parent()) {
    return fmt::format("cannot reach rank {} on its TCP port {}: {}", peers_.front(), place_.parent.port,
                       base::errno_text(dial_error_));
  }
  for (std::size_t i = 0; i < links_.size(); ++i) {
    if (!links_[i].channel()) return fmt::format("was not reached by rank {}", peers_[i]);
  }
  return {};
}

void Network::serve_links() {
  ready_.clear();
  add_link_interests(ready_);
  wait_for(ready_, {});
  for (std::size_t i = 0; i < links_.size(); ++i) {
    const std::optional<Channel>& channel = links_[i].channel();
    if (channel && (ready_[i].revents != 0 || channel->error() != 0)) serve_link(i);
  }
}

void Network::add_link_interests(std::vector<pollfd>& fds) const {
  for (const Link& link : links_) {
    const std::optional<Channel>& channel = link.channel();
    fds.push_back(channel ? channel->interest() : pollfd{-1, 0, 0});
  }
}

void Network::serve_connections(base::Deadline now) {
  std::erase_if(strangers_, [&](Pending& one) { return greet(one) || now >= one.since + kTimeToGreet; });
  if (now >= accept_again_.value_or(now)) accept(now);
  if (needs_parent()) dial(now);
}

void Network::add_connection_interests(std::vector<pollfd>& fds) const {
  if (!accept_again_) fds.push_back({listener_.get(), POLLIN, 0});
  for (const Pending& stranger : strangers_) fds.push_back(stranger.channel.interest());
  if (dialled_) fds.push_back(dialled_->channel.interest());
}

base::Deadline Network::alarm() const {
  base::Deadline soonest = accept_again_.value_or(seqnum::kNever);
  if (!strangers_.empty()) soonest = std::min(soonest, strangers_.front().since + kTimeToGreet);
  return needs_parent() ? std::min(soonest, dial_deadline()) : soonest;
}

void Network::disown() {
  listener_.release();
  for (Link& link : links_) {
    if (std::optional<Channel>& channel = link.channel()) channel->disown();
  }
  for (Pending& stranger : strangers_) stranger.channel.disown();
  if (dialled_) dialled_->channel.disown();
}

std::size_t Network::index_of(int peer) const {
  return static_cast<std::size_t>(std::ranges::find(peers_, peer) - peers_.begin());
}

void Network::serve_link(std::size_t index) {
  std::optional<Channel>& channel = links_[index].channel();
  if (!channel) return;
  channel->flush();
  try {
    while (const std::optional<std::string> message = links_[index].receive()) {
      events_.received(peers_[index], *message);
    }
    if (channel->error() == 0) return;
    base::debug("rank {} lost its link to rank {}: {}", place_.rank, peers_[index],
                base::errno_text(channel->error()));
  } catch (const base::Error& error) {
    base::warn("rank {} dropped its link to rank {}: {}", place_.rank, peers_[index], error.what());
  }
  channel.reset();
  events_.link_changed(peers_[index], false);
}

void Network::accept(base::Deadline now) {
  accept_again_.reset();
  // Only so many at a time, so that a flood of connections cannot starve the links.
  for (std::size_t count = 0; count < kMostStrangers; ++count) {
    base::ScopedFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) {
      if (errno != EAGAIN) accept_again_ = now + kShortestPause;
      return;
    }
    Pending stranger{Channel(std::move(socket), place_.silence), now, Handshake(place_.token)};
    if (greet(stranger)) continue;
    if (strangers_.size() == kMostStrangers) strangers_.pop_front();
    strangers_.push_back(std::move(stranger));
  }
}

bool Network::greet(Pending& stranger) {
  Channel& channel = stranger.channel;
  const std::optional<Hello> hello = channel.receive_hello();
  if (!hello) return channel.error() != 0;
  const auto step = stranger.welcome ? Handshake::Step::Entry : Handshake::Step::Knock;
  if (!stranger.handshake.check(step, *hello) || hello->to != place_.rank) return true;
  if (stranger.welcome) {
    admit(std::move(channel), *hello, *stranger.welcome);
    return true;
  }
  const std::size_t index = index_of(hello->from);
  const std::uint64_t received = index < links_.size() ? links_[index].received() : 0;
  stranger.welcome = stranger.handshake.sign(Handshake::Step::Welcome,
                                             {.from = place_.rank, .to = hello->from, .received = received});
  channel.send(*stranger.welcome);
  return hello->version != kProtocolVersion;
}

void Network::admit(Channel channel, const Hello& entry, const Hello& welcome) {
  if (entry.from == Hello::kCommand) return events_.command_connected(std::move(channel));
  const std::size_t index = index_of(entry.from);
  if (entry.from <= place_.rank || index == links_.size()) return;
  // If the old connection has delivered more since the welcome, the child would send that again.
  if (links_[index].received() != welcome.received || !links_[index].can_resume(entry.received)) return;
  links_[index].resume(std::move(channel), entry.received);
  events_.link_changed(entry.from, true);
}

void Network::dial(base::Deadline now) {
  Link& link = links_.front();
  const Hello own{.from = place_.rank, .to = peers_.front(), .received = link.received()};
  if (!dialled_) {
    if (now < next_dial_) return;
    dialled_ = {Channel::dial(place_.parent.ips.at(next_ip_), place_.parent.port, place_.silence), now,
                Handshake(place_.token)};
    dialled_->channel.send(dialled_->handshake.sign(Handshake::Step::Knock, own));
  }
  Channel& channel = dialled_->channel;
  channel.flush();
  const std::optional<Hello> hello = channel.receive_hello();
  if (hello && dialled_->handshake.check(Handshake::Step::Welcome, *hello) &&
      hello->version == kProtocolVersion && link.can_resume(hello->received)) {
    channel.send(dialled_->handshake.sign(Handshake::Step::Entry, own));
    link.resume(std::move(channel), hello->received);
    dialled_.reset();
    dial_pause_ = {};
    events_.link_changed(peers_.front(), true);
  } else if (hello || channel.error() != 0 || now >= dial_deadline()) {
    dial_error_ = hello ? EPROTONOSUPPORT : (channel.error() != 0 ? channel.error() : ETIMEDOUT);
    dialled_.reset();
    next_ip_ = (next_ip_ + 1) % std::max<std::size_t>(1, place_.parent.count);
    if (next_ip_ != 0) return;
    dial_pause_ = std::clamp(2 * dial_pause_, kShortestPause, kLongestPause);
    next_dial_ = std::max(next_dial_, now + dial_pause_);
  }
}

base::Deadline Network::dial_deadline() const {
  if (!dialled_) return next_dial_;
  return dialled_->since + (dialled_->channel.flushed() ? kTimeToGreet : kTimeToConnect);
}

}  // namespace control
