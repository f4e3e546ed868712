// The addresses of sockets, which a restart on other hosts changes. The application goes on using the old
// ones.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace files {

struct Endpoint {
  using Ip = std::array<std::uint8_t, 16>;  // IPv6, or IPv4 mapped into it

  Ip ip{};
  std::uint16_t port = 0;

  static std::optional<Endpoint> of(std::string_view address);  // the bytes of a sockaddr
  static Endpoint loopback(std::uint16_t port);
  std::optional<std::string> as_address(int family) const;  // nothing for IPv6 in AF_INET

  bool is_ipv4() const;
  bool is_loopback() const;
  bool is_wildcard() const;

  std::string text() const;  // as "[::ffff:10.0.0.1]:80"
  static Endpoint from_text(std::string_view text);

  auto operator<=>(const Endpoint&) const = default;
};

struct Redirects {
  struct Move {
    Endpoint from;  // with port 0, every port. All loopback addresses are written as 127.0.0.1
    Endpoint to;
  };

  std::vector<Move> peers;      // for connect(); the first that fits counts
  std::vector<Move> own;        // for bind()
  std::vector<Endpoint> hosts;  // the job's

  bool empty() const { return peers.empty() && own.empty() && hosts.empty(); }
  std::string encode() const;
  static Redirects decode(std::string_view text);
};

Endpoint redirected(const std::vector<Redirects::Move>& moves, const Endpoint& given);

// What the kernel cannot tell about a socket.
struct SocketNames {
  std::string local{};  // the bytes of the sockaddr that it had before a restart; empty if it has seen none
  std::string peer{};
  std::string path{};       // where a Unix socket is bound, in full
  bool is_widened = false;  // it listened on loopback, and now takes connections from Redirects::hosts too

  bool operator==(const SocketNames&) const = default;
  std::string encode() const;
  static SocketNames decode(std::string_view text);
};

}  // namespace files
