#include "runtime/world.hpp"

#include <numeric>

#include "base/words.hpp"
#include "binding/binding.hpp"
#include "runtime/exit.hpp"
#include "runtime/rank.hpp"

namespace runtime {
namespace {

binding::Messenger& messenger() { return peers().messenger(); }

// With MPI failing there is no way left to agree with the other ranks.
void check(int code) {
  if (code == 0) return;
  abort_job(fmt::format("rank {} cannot reach the other ranks: error {}", this_rank().number, code));
}

}  // namespace

binding::Peers& peers() {
  if (HeadPeers* const own = this_rank().head_peers.get()) return *own;
  return binding::layer();
}

void or_stop_job(const std::function<void()>& step) {
  const Rank& rank = this_rank();
  std::optional<std::string> failure;
  try {
    step();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  const int speaker = rank.ranks - highest_of(failure ? rank.ranks - rank.number : 0);
  if (speaker == rank.ranks) return;
  if (failure && speaker == rank.number) {
    report_fatal(rank.is_root() ? *failure : fmt::format("rank {}: {}", rank.number, *failure));
  }
  check(messenger().barrier());
  exit_with_peers(EXIT_FAILURE);
}

int highest_of(int value) {
  int highest = 0;
  check(messenger().highest(value, highest));
  return highest;
}

void broadcast_bytes(void* data, std::size_t size) {
  check(messenger().broadcast(data, static_cast<int>(size)));
}

void broadcast(std::string& text) {
  std::size_t size = text.size();
  broadcast(size);
  text.resize(size);
  broadcast_bytes(text.data(), size);
}

std::vector<std::string> gather(const std::string& text) {
  const Rank& rank = this_rank();
  const int size = static_cast<int>(text.size());
  std::vector<int> sizes(rank.is_root() ? rank.ranks : 0);
  check(messenger().gather(size, sizes.data()));
  std::vector<int> starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::string all(sizes.empty() ? 0 : starts.back() + sizes.back(), '\0');
  check(messenger().gather(text, all.data(), sizes.data(), starts.data()));
  std::vector<std::string> texts;
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    if (sizes[at] > 0) texts.push_back(all.substr(starts[at], sizes[at]));
  }
  return texts;
}

std::vector<std::string> all_gather(const std::string& text) {
  std::string all;
  for (const std::string& one : gather(fmt::format("{}:{}", text.size(), text))) all += one;
  broadcast(all);
  std::vector<std::string> texts;
  for (std::string_view rest = all; !rest.empty(); rest.remove_prefix(texts.back().size())) {
    const std::size_t size = base::to_number(rest);
    rest.remove_prefix(rest.find(':') + 1);
    texts.emplace_back(rest.substr(0, size));
  }
  return texts;
}

control::Address pass_down_tree(const control::Address& own) {
  const Rank& rank = this_rank();
  control::Address parent;
  if (!rank.is_root()) {
    check(messenger().receive(&parent, sizeof parent, control::parent_of(rank.number)));
  }
  for (const int child : control::children_of(rank.number, rank.ranks)) {
    check(messenger().send(&own, sizeof own, child));
  }
  return parent;
}

}  // namespace runtime
