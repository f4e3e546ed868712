// Where a rank's control thread listens, and the secret that it asks for. Both are plain bytes, to be sent
// round with MPI.
#pragma once

#include <array>
#include <cstdint>

#include "base/scoped_fd.hpp"

namespace control {

struct Address {
  static constexpr std::size_t kMostIps = 8;
  using Ip = std::array<std::uint8_t, 16>;  // IPv6, or IPv4 mapped into it
  std::array<Ip, kMostIps> ips{};
  std::uint16_t count = 0;
  std::uint16_t port = 0;
};

struct Token {
  std::array<std::uint8_t, 32> bytes{};
};

Token random_token();

class Listener {
 public:
  // `loopback_only`: the whole job is on this host. Throws base::Error.
  explicit Listener(bool loopback_only);
  Address address() const { return address_; }
  base::ScopedFd take_socket() { return std::move(socket_); }

 private:
  base::ScopedFd socket_;
  Address address_;
};

}  // namespace control
