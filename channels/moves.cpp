#include "channels/moves.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/words.hpp"

namespace channels {
namespace {

using files::Endpoint;
using Table = std::vector<files::Redirects::Move>;

std::vector<Move::Ip> of_family(std::vector<Move::Ip> ips, const Move::Ip& like) {
  std::erase_if(ips, [&](const Move::Ip& ip) { return Endpoint{ip}.is_ipv4() != Endpoint{like}.is_ipv4(); });
  return ips;
}

void add_if_changed(Table& table, const Endpoint& from, const Endpoint& to) {
  if (from != to) table.push_back({from, to});
}

void add_listener(Table& table, const Move& viewer, const Move& owner, const MovedListener& listener) {
  const auto& [from, to] = listener;
  for (const Move::Ip& ip : owner.before.ips) {
    if (from.is_wildcard() || from.ip == ip)
      add_if_changed(table, {ip, from.port}, {owner.successor_of(ip), to.port});
  }
  if (viewer.before.id != owner.before.id || !(from.is_wildcard() || from.is_loopback())) return;
  const Endpoint loopback = Endpoint::loopback(to.port);
  add_if_changed(
      table, Endpoint::loopback(from.port),
      viewer.now.id == owner.now.id ? loopback : Endpoint{owner.successor_of(loopback.ip), to.port});
}

// The program knows the oldest addresses, so those come first.
Table after(const Table& earlier, const Table& latest) {
  Table table;
  for (const auto& [from, to] : earlier) {
    for (const auto& next : latest) {
      if (from.port == 0 && next.from.port != 0 && next.from.ip == to.ip)
        table.push_back({{from.ip, next.from.port}, next.to});
    }
    table.push_back({from, files::redirected(latest, to)});
  }
  table.insert(table.end(), latest.begin(), latest.end());
  std::stable_partition(table.begin(), table.end(), [](const auto& move) { return move.from.port != 0; });
  std::set<Endpoint> seen;
  std::erase_if(table, [&](const auto& move) { return !seen.insert(move.from).second; });
  return table;
}

}  // namespace

Move::Ip Move::successor_of(const Ip& old) const {
  if (std::ranges::count(now.ips, old) != 0) return old;
  const std::vector<Ip> olds = of_family(before.ips, old);
  const std::vector<Ip> news = of_family(now.ips, old);
  const auto place = static_cast<std::size_t>(std::ranges::find(olds, old) - olds.begin());
  if (!news.empty()) return news[place < olds.size() && place < news.size() ? place : 0];
  return now.ips.empty() ? Endpoint::loopback(0).ip : now.ips.front();
}

std::string Move::encode() const {
  std::string text;
  for (const Host* host : {&before, &now}) {
    text += fmt::format("{:x}", host->id);
    for (const Ip& ip : host->ips) text += ' ' + Endpoint{ip}.text();
    text += ';';
  }
  return text;
}

Move Move::decode(std::string_view text) {
  const auto host_in = [](std::string_view part) {
    Host host{base::to_number(part, 16), {}};
    for (const std::string_view word : base::split(part, " ")) {
      if (word.starts_with('[')) host.ips.push_back(Endpoint::from_text(word).ip);
    }
    return host;
  };
  const std::vector<std::string_view> parts = base::split(text, ";");
  return {host_in(parts.at(0)), host_in(parts.at(1))};
}

files::Redirects redirects_for(int rank, const std::vector<Move>& moves,
                               const std::vector<std::vector<MovedListener>>& listeners,
                               const files::Redirects& earlier) {
  const Move& own = moves.at(rank);
  Table peers;
  std::set<Move::Ip> present;
  for (std::size_t owner = 0; owner < moves.size(); ++owner) {
    for (const MovedListener& listener : listeners.at(owner))
      add_listener(peers, own, moves[owner], listener);
    present.insert(moves[owner].now.ips.begin(), moves[owner].now.ips.end());
  }
  // For a socket that a rank opens later, and announces under its old host's address.
  for (const Move& move : moves) {
    for (const Move::Ip& ip : move.before.ips) {
      if (!present.contains(ip)) peers.push_back({{ip}, {move.successor_of(ip)}});
    }
  }
  Table for_binding;
  for (const Move::Ip& ip : own.before.ips) add_if_changed(for_binding, {ip}, {own.successor_of(ip)});
  files::Redirects redirects{after(earlier.peers, peers), after(earlier.own, for_binding), {}};
  for (const Move::Ip& ip : present) redirects.hosts.push_back({ip});
  return redirects;
}

}  // namespace channels
