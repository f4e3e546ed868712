// Where a rank's control thread listens, and the secret that it asks for. Both are plain bytes, to be sent
// round with MPI.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <vector>
#include "base/scoped_fd.hpp"

namespace control {

struct Address {
  static constexpr std::size_t kMostIps = 8;
  using Ip = std::array<std::uint8_t, 16>;  // IPv6, or IPv4 mapped into it
  std::array<Ip, kMostIps> ips{};
  std::uint16_t count = 0;
  std::uint16_t port = 0;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;
};

bool is_ipv4(const Address::Ip& ip);
SocketAddress socket_address(const Address::Ip& ip, std::uint16_t port);

// This host's addresses that another might reach, IPv4 first. Throws base::Error.
std::vector<Address::Ip> own_ips();

struct Token {
  std::array<std::uint8_t, 32> bytes{};
};

Token random_token();

// The parent's addresses in the order in which to try them: neighbours on a subnet first, and last those that
// this host has too, such as a container bridge.
Address nearest_first(Address address);

// How the command reaches the root.
struct Contact {
  Address address;
  Token token;
  std::string host;
  // The job's image holds a library of version 1 of the protocol, which wants to be shown the token itself.
  bool is_version_1 = false;
};

std::string format_contact(const Address& address, const Token& token);
// Throws base::Error.
Contact parse_contact(std::string_view text);
// Does it listen only on the loopback of some other host?
bool out_of_reach(const Contact& contact);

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
