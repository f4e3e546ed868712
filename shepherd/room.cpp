#include "shepherd/room.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "base/words.hpp"
#include "criu_bridge/fields.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace shepherd {
namespace {

constexpr std::uint64_t kPlainVersion = UINT64_MAX;

void rename_in_room(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) base::fail_errno("cannot rename {}", from);
}

// Whole or absent, but not durable: a note is of no use after a crash.
void publish(const std::string& draft, const std::string& path, std::string_view text) {
  store::write_to(store::create_private_file(draft).get(), std::as_bytes(std::span(text)), draft);
  rename_in_room(draft, path);
}

void require_room(const std::string& path) {
  if (!store::is_present(path)) base::fail("another launch has taken over the checkpoint directory");
}

}  // namespace

Room::Room(const std::string& place, int ranks)
    : place_(place),
      name_(fmt::format("{:016x}", store::random_id())),
      path_(place + '/' + name_),
      ranks_(ranks) {
  store::make_private_dir(path_ + "/answers");
  sign_.emplace(path_, 0);
}

void Room::require_presence() const { require_room(path_); }

void Room::collect() {
  for (const std::string& file : store::entries_of(path_)) {
    const std::vector<std::string_view> parts = base::split(file, ".");
    if (parts.size() < 2 || base::to_number(parts[1]) != round_) continue;
    const std::uint64_t delegate = base::to_number(parts[0]);
    if (delegate == 0 || delegate >= static_cast<std::uint64_t>(ranks_)) continue;
    take(file, static_cast<int>(delegate), parts.size() > 2 ? base::to_number(parts[2]) : kPlainVersion);
  }
}

void Room::take(const std::string& file, int delegate, std::uint64_t version) {
  const auto known = guests_.find(delegate);
  if (known != guests_.end() ? version <= known->second.version : round_ > 0) return;
  if (version == kPlainVersion) {
    if (round_ == 0) return;
    known->second.version = version;
    known->second.report = Report{{}, delegate};
    return;
  }
  const std::optional<std::string> text = store::read_whole(path_ + '/' + file, criu_bridge::kLargestMessage);
  if (!text) return;  // a later one has replaced it
  Guest& guest = guests_[delegate];
  guest.version = version;
  if (round_ > 0) {
    guest.report = decode_report(*text);
    return;
  }
  const std::vector<Group> groups = decode_groups(*text);
  if (groups.size() != 1 || std::ranges::max(groups.front().ranks) >= ranks_)
    base::fail("rank {} is of a launch that has more than these {} ranks", delegate, ranks_);
  guest.group = groups.front();
}

std::vector<int> Room::missing_besides(const std::vector<int>& own) const {
  std::vector<bool> has_come(ranks_);
  const auto count = [&](const std::vector<int>& ranks) {
    for (const int rank : ranks) {
      if (has_come[rank]) base::fail("two processes of this launch take themselves for rank {}", rank);
      has_come[rank] = true;
    }
  };
  count(own);
  for (const auto& [delegate, guest] : guests_) count(guest.group.ranks);
  std::vector<int> missing;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!has_come[rank]) missing.push_back(rank);
  }
  return missing;
}

std::vector<Group> Room::admit(const Group& own) {
  std::vector<Group> groups{own};
  for (auto& [delegate, guest] : guests_) {
    guest.was_seen = sign_ && sign_->is_seen(delegate);
    groups.push_back(guest.group);
  }
  answer(encode(groups));
  return groups;
}

bool Room::is_complete() const {
  return std::ranges::none_of(guests_, [](const auto& entry) { return entry.second.is_awaited(); });
}

Report Room::report() const {
  Report all{{}, ranks_};
  for (const auto& [delegate, guest] : guests_)
    all.add(guest.report ? *guest.report : Report{{}, delegate, guest.group.ranks});
  return all;
}

void Room::look_for_deaths() {
  std::vector<int> gone;
  for (const auto& [delegate, guest] : guests_) {
    if (guest.is_awaited() && guest.was_seen && sign_ && !sign_->is_seen(delegate)) gone.push_back(delegate);
  }
  if (gone.empty()) return;
  collect();  // one that leaves the meeting posts, and then looks dead
  for (const int delegate : gone) {
    Guest& guest = guests_.at(delegate);
    if (!guest.is_awaited()) continue;
    guest.version = kPlainVersion;
    if (!guest.report || !guest.report->is_refusal())
      guest.report = Report{note_of_death(delegate), delegate};
    guest.report->awaited.clear();
  }
}

std::optional<int> Room::awaited_unseen() const {
  for (const auto& [delegate, guest] : guests_) {
    if (guest.is_awaited() && !guest.was_seen) return guest.report ? guest.report->awaited.front() : delegate;
  }
  return std::nullopt;
}

bool Room::awaits_the_living() const {
  return std::ranges::any_of(
      guests_, [](const auto& entry) { return entry.second.is_awaited() && entry.second.was_seen; });
}

void Room::answer(std::string_view verdict) {
  if (has_guests()) publish(path_ + "/draft-0", fmt::format("{}/answers/{}", path_, round_), verdict);
  ++round_;
  for (auto& [delegate, guest] : guests_) {
    guest.version = 0;
    guest.report.reset();
  }
}

void Room::remove() noexcept {
  sign_.reset();  // NFS would keep an open file under another name
  store::remove_tree(path_);
  ::rmdir(place_.c_str());
}

Seat::Seat(std::string room, int rank) : room_(std::move(room)), rank_(rank), sign_(room_, rank) {}

void Seat::require_presence() const { require_room(room_); }

void Seat::post(const Group& group) { replace_post(encode({&group, 1})); }

void Seat::post(const Report& report) { replace_post(report.is_plain() ? "" : encode(report)); }

void Seat::replace_post(const std::string& text) {
  if (posted_ == text) return;
  std::string file = fmt::format("{}/{}.{}", room_, rank_, round_);
  if (text.empty()) {
    rename_in_room(file_, file);
  } else {
    file += fmt::format(".{}", ++version_);
    publish(fmt::format("{}/draft-{}", room_, rank_), file, text);
    if (!file_.empty()) ::unlink(file_.c_str());
  }
  file_ = std::move(file);
  posted_ = text;
}

std::optional<std::string> Seat::take_answer() {
  // Opening the directory makes an NFS client forget that the file was not there.
  const std::string answers = room_ + "/answers";
  if (store::entries_of(answers).size() <= round_) return std::nullopt;
  std::optional<std::string> answer =
      store::read_whole(fmt::format("{}/{}", answers, round_), criu_bridge::kLargestMessage);
  if (!answer) return std::nullopt;
  ++round_;
  posted_.reset();
  return answer;
}

}  // namespace shepherd
