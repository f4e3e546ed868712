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

// Takes the same time wherever they differ.
bool same(const Token& one, const Token& other) {
  unsigned difference = 0;
  for (std::size_t i = 0; i < one.bytes.size(); ++i) difference |= one.bytes[i] ^ other.bytes[i];
  return difference == 0;
}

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
  std::erase_if(strangers_,
                [&](Pending& one) { return greet(one.channel) || now >= one.since + kTimeToGreet; });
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
    Channel channel(std::move(socket), place_.silence);
    if (greet(channel)) continue;
    if (strangers_.size() == kMostStrangers) strangers_.pop_front();
    strangers_.push_back({std::move(channel), now});
  }
}

bool Network::greet(Channel& channel) {
  const std::optional<Hello> hello = channel.receive_hello();
  if (!hello) return channel.error() != 0;
  if (!same(hello->token, place_.token) || hello->to != place_.rank) return true;
  const std::size_t index = index_of(hello->from);
  if (hello->version != kProtocolVersion || hello->from == Hello::kCommand) {
    channel.send(Hello{.from = place_.rank, .to = hello->from});
    if (hello->version == kProtocolVersion) events_.command_connected(std::move(channel));
  } else if (hello->from > place_.rank && index < links_.size() &&
             links_[index].can_resume(hello->received)) {
    channel.send(Hello{.from = place_.rank, .to = hello->from, .received = links_[index].received()});
    links_[index].resume(std::move(channel), hello->received);
    events_.link_changed(hello->from, true);
  }
  return true;
}

void Network::dial(base::Deadline now) {
  Link& link = links_.front();
  if (!dialled_) {
    if (now < next_dial_) return;
    dialled_ = {Channel::dial(place_.parent.ips.at(next_ip_), place_.parent.port, place_.silence), now};
    dialled_->channel.send(
        Hello{.from = place_.rank, .to = peers_.front(), .received = link.received(), .token = place_.token});
  }
  Channel& channel = dialled_->channel;
  channel.flush();
  const std::optional<Hello> hello = channel.receive_hello();
  if (hello && hello->version == kProtocolVersion && link.can_resume(hello->received)) {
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
