#include "files/descriptors/addresses.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "base/words.hpp"

namespace files {
namespace {

constexpr Endpoint::Ip kIpv4Loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
constexpr std::size_t kIpv4At = 12;

template <class Address>
std::string bytes_of(const Address& address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

// Unlike base::split, it keeps empty parts.
std::string_view take_part(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(';'));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

}  // namespace

std::optional<Endpoint> Endpoint::of(std::string_view address) {
  sockaddr_in6 six{};
  address.copy(reinterpret_cast<char*>(&six), sizeof six);
  Endpoint endpoint{kIpv4Loopback, ntohs(six.sin6_port)};  // the port is at the same place in both
  if (six.sin6_family == AF_INET && address.size() >= sizeof(sockaddr_in)) {
    std::memcpy(&endpoint.ip[kIpv4At], &address[offsetof(sockaddr_in, sin_addr)], sizeof(in_addr));
  } else if (six.sin6_family == AF_INET6 && address.size() >= offsetof(sockaddr_in6, sin6_scope_id)) {
    std::memcpy(endpoint.ip.data(), &six.sin6_addr, endpoint.ip.size());
  } else {
    return std::nullopt;
  }
  return endpoint;
}

Endpoint Endpoint::loopback(std::uint16_t port) { return {kIpv4Loopback, port}; }

std::optional<std::string> Endpoint::as_address(int family) const {
  if (family == AF_INET6) {
    sockaddr_in6 six{.sin6_family = AF_INET6,
                     .sin6_port = htons(port),
                     .sin6_flowinfo = 0,
                     .sin6_addr = {},
                     .sin6_scope_id = 0};
    std::memcpy(&six.sin6_addr, ip.data(), ip.size());
    return bytes_of(six);
  }
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
  std::memcpy(&four.sin_addr, &ip[kIpv4At], sizeof four.sin_addr);
  return is_ipv4() || is_wildcard() ? std::optional(bytes_of(four)) : std::nullopt;
}

bool Endpoint::is_ipv4() const { return std::equal(ip.begin(), ip.begin() + kIpv4At, kIpv4Loopback.begin()); }

bool Endpoint::is_loopback() const {
  return is_ipv4() ? ip[kIpv4At] == kIpv4Loopback[kIpv4At]
                   : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Endpoint::is_wildcard() const {
  return std::all_of(ip.begin() + (is_ipv4() ? kIpv4At : 0), ip.end(),
                     [](std::uint8_t byte) { return byte == 0; });
}

std::string Endpoint::text() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  ::inet_ntop(AF_INET6, ip.data(), host.data(), host.size());
  return fmt::format("[{}]:{}", host.data(), port);
}

Endpoint Endpoint::from_text(std::string_view text) {
  Endpoint endpoint{{}, static_cast<std::uint16_t>(base::to_number(text.substr(text.rfind(':') + 1)))};
  ::inet_pton(AF_INET6, std::string(text.substr(1, text.find(']') - 1)).c_str(), endpoint.ip.data());
  return endpoint;
}

std::string Redirects::encode() const {
  std::string text;
  for (const std::vector<Move>* moves : {&peers, &own}) {
    for (const Move& move : *moves) text += fmt::format("{} {} ", move.from.text(), move.to.text());
    text += ';';
  }
  for (const Endpoint& host : hosts) text += host.text() + ' ';
  return text;
}

Redirects Redirects::decode(std::string_view text) {
  Redirects redirects;
  for (std::vector<Move>* moves : {&redirects.peers, &redirects.own}) {
    const std::vector<std::string_view> words = base::split(take_part(text), " ");
    for (std::size_t at = 0; at + 1 < words.size(); at += 2)
      moves->push_back({Endpoint::from_text(words[at]), Endpoint::from_text(words[at + 1])});
  }
  for (const std::string_view word : base::split(take_part(text), " "))
    redirects.hosts.push_back(Endpoint::from_text(word));
  return redirects;
}

Endpoint redirected(const std::vector<Redirects::Move>& moves, const Endpoint& given) {
  const Endpoint wanted = given.is_loopback() || given.is_wildcard() ? Endpoint::loopback(given.port) : given;
  for (const auto& [from, to] : moves) {
    if (from.ip != wanted.ip || (from.port != 0 && from.port != wanted.port)) continue;
    const bool stays_here = to.is_loopback() && wanted.is_loopback();
    return {stays_here ? given.ip : to.ip, from.port != 0 ? to.port : given.port};
  }
  return given;
}

std::string SocketNames::encode() const {
  return fmt::format("{};{};{};{:d}", base::to_hex(local), base::to_hex(peer), base::to_hex(path),
                     is_widened);
}

SocketNames SocketNames::decode(std::string_view text) {
  SocketNames names;
  for (std::string* part : {&names.local, &names.peer, &names.path}) *part = base::from_hex(take_part(text));
  names.is_widened = take_part(text) == "1";
  return names;
}

}  // namespace files
