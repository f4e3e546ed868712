// An edge of the tree. It delivers each message once and in order over any number of connections, by keeping
// what the peer has not confirmed and sending that again on the next one. So to the protocol a broken
// connection is only a delay. The peers take turns, which keeps the unconfirmed messages few.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "control/channel.hpp"

namespace control {

class Link {
 public:
  std::optional<Channel>& channel() { return channel_; }
  const std::optional<Channel>& channel() const { return channel_; }
  std::uint64_t received() const { return received_; }

  // Can a peer that has received this many messages be served?
  bool can_resume(std::uint64_t peer_received) const {
    return peer_received >= confirmed_ && peer_received - confirmed_ <= unconfirmed_.size();
  }

  void resume(Channel channel, std::uint64_t peer_received) {
    confirm(peer_received);
    channel_ = std::move(channel);
    for (const std::string& message : unconfirmed_) channel_->send(received_, message);
  }

  void send(std::string message) {
    if (channel_) channel_->send(received_, message);
    unconfirmed_.push_back(std::move(message));
  }

  std::optional<std::string> receive() {
    std::optional<Frame> frame = channel_ ? channel_->receive_frame(kLongestMessage) : std::nullopt;
    if (!frame) return std::nullopt;
    confirm(frame->received);
    ++received_;
    return std::move(frame->message);
  }

 private:
  void confirm(std::uint64_t peer_received) {
    for (; confirmed_ < peer_received && !unconfirmed_.empty(); ++confirmed_) unconfirmed_.pop_front();
  }

  std::optional<Channel> channel_;
  std::deque<std::string> unconfirmed_;
  std::uint64_t confirmed_ = 0;
  std::uint64_t received_ = 0;
};

}  // namespace control
