#include "runtime/head/peers.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/host.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "base/patience.hpp"
#include "base/scope_exit.hpp"
#include "control/direct.hpp"
#include "control/tree.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/lineage.hpp"
#include "criu_bridge/local_socket.hpp"
#include "job/place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace runtime {
namespace {

constexpr base::Seconds kLookEvery{0.005};
constexpr base::Seconds kTimeToAnswer{1};
constexpr base::Seconds kNapAtCut{0.0001};
constexpr std::size_t kLongestContact = 4096;
constexpr const char* kGone = "gone";

std::string note_of_launch(const std::string& dir, std::string_view name) {
  return fmt::format("{}/{:016x}.{}", heads_dir(dir), store::checksum(criu_bridge::launch_key()), name);
}

std::optional<std::string> read_note(const std::string& dir, std::string_view name) {
  return store::read_afresh(note_of_launch(dir, name), kLongestContact);
}

}  // namespace

std::string heads_dir(const std::string& dir) { return job::Place(dir).file("heads"); }

bool HeadPeers::connect(const base::Settings& settings, bool may_be_left) {
  const std::string& dir = settings.dir;
  base::Patience patience(settings.timeout);
  const auto is_hopeless = [&](int awaited) {
    if (patience.has_run_out()) {
      base::fail(
          "rank {} has not come. CKPT_DIR must be on a file system that all hosts share, and all ranks must "
          "be started alike. Otherwise give 'ckptpmpi run' the option --mpi-only",
          awaited);
    }
    return may_be_left && read_note(dir, kGone).has_value();
  };
  const std::vector<int> children = control::children_of(rank_, ranks_);
  const std::string own = note_of_launch(dir, std::to_string(rank_));
  control::Listener listener(base::all_ranks_are_here(ranks_));
  const control::Token token = control::random_token();
  store::make_private_dir(heads_dir(dir));
  if (!children.empty()) store::replace_file(own, control::format_contact(listener.address(), token));
  const base::ScopeExit remove([&] { store::remove_tree(own); });

  // A note may be left from a launch that was killed. Its address then leads nowhere.
  for (const int parent = control::parent_of(rank_); rank_ != control::kRoot && !links_[parent];) {
    if (is_hopeless(parent)) return false;
    std::this_thread::sleep_for(kLookEvery);
    const std::optional<std::string> note = read_note(dir, std::to_string(parent));
    if (!note) continue;
    const control::Contact contact = control::parse_contact(*note);
    links_[parent] = control::dial_directly(control::nearest_first(contact.address), contact.token,
                                            {rank_, parent}, base::deadline_in(kTimeToAnswer));
  }
  const base::ScopedFd socket = listener.take_socket();
  for (const int child : children) {
    while (!links_[child]) {
      if (is_hopeless(child)) return false;
      if (auto answered =
              control::answer_directly(socket.get(), token, rank_, base::deadline_in(kTimeToAnswer)))
        links_[answered->call.from] = std::move(answered->socket);
    }
  }
  return true;
}

bool HeadPeers::link(const base::Settings& settings, bool may_be_left) {
  unlink();
  if (ranks_ == 1) return true;
  if (!may_be_left && rank_ == control::kRoot) store::remove_tree(note_of_launch(settings.dir, kGone));
  const std::uint64_t own = store::checksum(base::host_name());
  std::vector<std::uint64_t> hosts(ranks_);
  if (!connect(settings, may_be_left) ||
      gather({reinterpret_cast<const char*>(&own), sizeof own}, reinterpret_cast<char*>(hosts.data()),
             nullptr, nullptr) != 0 ||
      broadcast(hosts.data(), static_cast<int>(hosts.size() * sizeof own)) != 0) {
    unlink();
    return false;
  }
  ranks_on_host_ = static_cast<int>(std::ranges::count(hosts, own));
  return true;
}

void HeadPeers::stay_away(const std::string& dir) const noexcept {
  try {
    if (ranks_ > 1) store::create_private_file(note_of_launch(dir, kGone));
  } catch (const std::exception& error) {
    base::debug("{}", error.what());
  }
}

void HeadPeers::forget_after_restart() {
  for (auto& [rank, socket] : links_) socket.release();
  unlink();
}

void HeadPeers::make_progress() { std::this_thread::sleep_for(kNapAtCut); }

int HeadPeers::send(const void* data, int size, int to) {
  return criu_bridge::send_bytes(links_.at(to).get(),
                                 {static_cast<const char*>(data), static_cast<std::size_t>(size)})
             ? 0
             : EPIPE;
}

int HeadPeers::receive(void* data, int size, int from) {
  return base::read_full(links_.at(from).get(), data, size) == size ? 0 : EPIPE;
}

// Each branch of the tree is a range of ranks.
int HeadPeers::collect(std::string& text) {
  for (const int child : control::children_of(rank_, ranks_)) {
    const std::optional<std::string> branch = criu_bridge::read_frame(links_.at(child).get());
    if (!branch) return EPIPE;
    text += *branch;
  }
  if (rank_ == control::kRoot) return 0;
  const std::string framed = criu_bridge::frame(text);
  return send(framed.data(), static_cast<int>(framed.size()), control::parent_of(rank_));
}

int HeadPeers::broadcast(void* data, int size) {
  if (rank_ != control::kRoot && receive(data, size, control::parent_of(rank_)) != 0) return EPIPE;
  return std::ranges::all_of(control::children_of(rank_, ranks_),
                             [&](int child) { return send(data, size, child) == 0; })
             ? 0
             : EPIPE;
}

int HeadPeers::gather(std::span<const char> bytes, char* all, const int* /*sizes*/, const int* /*starts*/) {
  std::string text(bytes.begin(), bytes.end());
  const int code = collect(text);
  if (rank_ == control::kRoot) std::ranges::copy(text, all);
  return code;
}

int HeadPeers::gather(int value, int* all) {
  return gather({reinterpret_cast<const char*>(&value), sizeof value}, reinterpret_cast<char*>(all), nullptr,
                nullptr);
}

int HeadPeers::highest(int value, int& result) {
  std::vector<int> all(rank_ == control::kRoot ? ranks_ : 1);
  if (const int code = gather(value, all.data()); code != 0) return code;
  result = std::ranges::max(all);
  return broadcast(&result, sizeof result);
}

int HeadPeers::barrier() {
  int unused = 0;
  return highest(0, unused);
}

}  // namespace runtime
