#include "shepherd/meeting.hpp"

#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "base/quiet_thread.hpp"
#include "base/scope_exit.hpp"
#include "criu_bridge/lineage.hpp"
#include "criu_bridge/local_socket.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace shepherd {
namespace {

constexpr std::size_t kLongestNote = 16384;
constexpr std::size_t kNumberSize = 16;
constexpr std::size_t kTicketSize = 2 * kNumberSize;  // a random number, then the host
constexpr base::Seconds kGrace{15};                   // rank 0 gives up first, since it knows who is missing
constexpr base::Seconds kWatchEvery{0.5};
// As a rule several ranks refuse alike, and the lowest is to speak.
constexpr base::Seconds kTimeForOthersToRefuse{2};
constexpr int kExitOnRefusal = 1;

std::string random_number() {
  std::uint64_t number = 0;
  if (::getrandom(&number, sizeof number, 0) != sizeof number) base::fail_errno("cannot get random bytes");
  return fmt::format("{:016x}", number);
}

std::string random_ticket() {
  return fmt::format("{}{:016x}", random_number(), store::checksum(base::host_name()));
}

std::vector<std::uint64_t> hosts_in(std::string_view tickets) {
  std::vector<std::uint64_t> hosts;
  for (; !tickets.empty(); tickets.remove_prefix(kTicketSize)) {
    std::from_chars(&tickets[kNumberSize], tickets.data() + kTicketSize, hosts.emplace_back(), 16);
  }
  return hosts;
}

// Whole or absent, but not durable: a note is of no use after a crash.
void post(const std::string& room, const std::string& name, std::string_view text) {
  const std::string draft = fmt::format("{}/draft-{}", room, name);
  store::write_to(store::create_private_file(draft).get(), std::as_bytes(std::span(text)), draft);
  if (::rename(draft.c_str(), fmt::format("{}/{}", room, name).c_str()) != 0) {
    base::fail_errno("cannot rename {}", draft);
  }
}

std::string note_name(int round, int rank) { return fmt::format("{}.{}", round, rank); }
std::string answer_name(int round) { return fmt::format("answer-{}", round); }

std::optional<std::string> read_answer(const std::string& room, int round, std::size_t limit) {
  // Opening the directory makes an NFS client forget that the file was not there.
  const std::string answers = room + "/answers";
  if (store::entries_of(answers).size() <= static_cast<std::size_t>(round)) return std::nullopt;
  return store::read_whole(fmt::format("{}/{}", answers, answer_name(round)), limit);
}

std::string encode(const Note& note) {
  return static_cast<char>(note.kind) + note.text.substr(0, kLongestNote - 1);
}

Note decode(std::string_view text) {
  if (text.empty()) base::fail("a note among the shepherds is empty");
  return {static_cast<Note::Kind>(text.front()), std::string(text.substr(1))};
}

}  // namespace

Meeting::Meeting(std::string place, int rank, int ranks, base::Seconds patience)
    : place_(std::move(place)),
      rank_(rank),
      ranks_(ranks),
      launcher_(::getppid()),
      was_seen_(ranks),
      notes_(ranks) {
  if (rank_ == 0) {
    open_room(patience);
  } else {
    find_room(patience);
  }
  next_round();
  if (ranks_ > 1) watch_ = base::quiet_thread([this] { keep_watch(); });
}

// Otherwise a shepherd would wait for ranks that will never be started, and rank 0 would keep the lock.
// One that died before this process looked at its parent shows by having closed the ranks' output.
void Meeting::require_launcher() const {
  pollfd output{STDERR_FILENO, 0, 0};
  const bool is_unheard = ::poll(&output, 1, 0) > 0 && (output.revents & POLLERR) != 0;
  if (ranks_ > 1 && (::getppid() != launcher_ || is_unheard)) base::fail("the launcher has died");
}

void Meeting::require_room() const {
  require_launcher();
  if (!store::is_present(room_)) base::fail("another launch has taken over the checkpoint directory");
}

void Meeting::open_room(base::Seconds patience) {
  room_ = fmt::format("{}/{}", place_, random_number());
  store::make_private_dir(room_ + "/answers");
  base::ScopeExit close_room([this] { store::remove_tree(room_); });
  sign_.emplace(room_, rank_);
  for (WaitToJoin wait(place_, ranks_, patience);; wait.nap()) {
    require_room();
    const std::vector<int> missing = collect();
    if (missing.empty()) break;
    wait.require_hope(missing, true);
  }
  notes_[0] = random_ticket();
  std::string all;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (notes_[rank].size() != kTicketSize) base::fail("rank {} runs another release of ckptpmpi", rank);
    all += notes_[rank];
    was_seen_[rank] = sign_->is_seen(rank);
  }
  hosts_ = hosts_in(all);
  post(room_ + "/answers", answer_name(round_), all);
  close_room.dismiss();
}

void Meeting::find_room(base::Seconds patience) {
  const std::string ticket = random_ticket();
  std::map<std::string, SignOfLife> visited;
  const auto is_ours = [&](const std::string& room) {
    if (!visited.contains(room)) {
      SignOfLife sign(room, rank_);
      post(room, note_name(round_, rank_), ticket);
      visited.emplace(room, std::move(sign));
    }
    const std::optional<std::string> all = read_answer(room, round_, kTicketSize * ranks_);
    if (!all || all->size() != kTicketSize * ranks_ ||
        all->substr(kTicketSize * rank_, kTicketSize) != ticket)
      return false;
    hosts_ = hosts_in(*all);
    return true;
  };
  // Any of the ranks may be missing along with rank 0, so a few speak.
  const bool is_speaker = std::has_single_bit(static_cast<unsigned>(rank_));
  const std::vector<int> root{0};
  std::optional<WaitToJoin> wait;
  base::Patience with_open_room(patience + kGrace);
  for (Wait naps;; naps.nap()) {
    require_launcher();
    bool root_is_there = false;
    for (const std::string& name : store::entries_of(place_)) {
      room_ = fmt::format("{}/{}", place_, name);
      try {
        if (is_ours(room_)) {
          sign_ = std::move(visited.at(room_));
          was_seen_[0] = sign_->is_seen(0);
          return;
        }
        root_is_there |= visited.at(room_).is_seen(0) || !with_open_room.has_run_out();
      } catch (const base::Error& error) {
        base::debug("{}", error.what());  // as a rule, a dead launch's room that rank 0 is removing
      }
    }
    if (root_is_there) {
      wait.reset();
    } else {
      if (!wait) wait.emplace(place_, ranks_, patience);
      wait->require_hope(root, is_speaker);
    }
  }
}

bool Meeting::has_died(int rank) const { return was_seen_[rank] && sign_ && !sign_->is_seen(rank); }

void Meeting::next_round() {
  ++round_;
  notes_.assign(ranks_, "");
}

std::vector<int> Meeting::collect() {
  const std::string prefix = fmt::format("{}.", round_);
  for (const std::string& name : store::entries_of(room_)) {
    int rank = 0;
    if (name.starts_with(prefix)) std::from_chars(&name[prefix.size()], name.data() + name.size(), rank);
    if (rank <= 0 || rank >= ranks_ || !notes_[rank].empty()) continue;
    notes_[rank] = store::read_whole(fmt::format("{}/{}", room_, name), kLongestNote).value_or("");
  }
  std::vector<int> missing;
  for (int rank = 1; rank < ranks_; ++rank) {
    if (notes_[rank].empty()) missing.push_back(rank);
  }
  return missing;
}

std::optional<Note> Meeting::refusal_so_far(const std::vector<int>& missing) const {
  for (const std::string& text : notes_) {
    if (!text.empty() && decode(text).kind == Note::Kind::Refused) return decode(text);
  }
  // One that has left its note may have died since. That shows in the next round.
  const auto dead = std::ranges::find_if(missing, [this](int rank) { return has_died(rank); });
  if (dead == missing.end()) return std::nullopt;
  return Note{Note::Kind::Refused,
              fmt::format("rank {} has died in the restart. Launch the job again", *dead)};
}

Note Meeting::decide(const Note& own, base::Seconds patience) {
  if (own.kind == Note::Kind::Refused) return own;
  for (Wait wait;; wait.nap()) {
    require_room();
    const std::vector<int> missing = collect();
    if (missing.empty()) break;
    if (wait.so_far() > kTimeForOthersToRefuse && wait.is_time_to_look()) {
      if (std::optional<Note> refusal = refusal_so_far(missing)) return std::move(*refusal);
    }
    wait.report(missing, "to do its part");
    const auto unseen = std::ranges::find_if(missing, [this](int rank) { return !was_seen_[rank]; });
    if (unseen != missing.end() && wait.so_far() > patience)
      return {Note::Kind::Refused, fmt::format("rank {} has died or hangs in the restart", *unseen)};
  }
  Note gravest = own;
  for (int rank = 1; rank < ranks_; ++rank) {
    if (Note note = decode(notes_[rank]); note.kind > gravest.kind) gravest = std::move(note);
  }
  return gravest;
}

void Meeting::announce(const Note& verdict) const {
  if (verdict.kind == Note::Kind::Refused) base::error("{}", verdict.text);
  post(room_ + "/answers", answer_name(round_), encode(verdict));
}

std::optional<Note> Meeting::verdict_so_far() const {
  const std::optional<std::string> answer = read_answer(room_, round_, kLongestNote);
  return answer ? std::optional(decode(*answer)) : std::nullopt;
}

Note Meeting::await_verdict(base::Seconds patience) const {
  for (Wait wait;; wait.nap()) {
    const bool is_dead = wait.is_time_to_look() && has_died(0);  // first: it may answer and then exit
    if (std::optional<Note> verdict = verdict_so_far()) return std::move(*verdict);
    require_room();
    if (is_dead || (!was_seen_[0] && wait.so_far() > patience + kGrace))
      base::fail("rank 0 has died or hangs in the restart, so rank {} gives up", rank_);
  }
}

Note Meeting::agree(const Note& own, base::Seconds patience) {
  const std::lock_guard lock(mutex_);
  if (rank_ != 0) post(room_, note_name(round_, rank_), encode(own));
  Note verdict = rank_ == 0 ? decide(own, patience) : await_verdict(patience);
  if (rank_ == 0) announce(verdict);
  next_round();
  return verdict;
}

void Meeting::keep_watch() {
  std::unique_lock lock(mutex_);
  Wait wait;
  for (int round = round_; !wake_.wait_for(lock, kWatchEvery, [this] { return is_over_; });) {
    if (std::exchange(round, round_) != round_) wait = {};
    try {
      if (wait.so_far() > kTimeForOthersToRefuse) look_out(wait);
    } catch (const base::Error& error) {
      base::debug("{}", error.what());  // the next round meets with it too
    }
  }
}

// This rank has yet to leave its note, so the only verdict that there can be is a refusal.
void Meeting::look_out(Wait& wait) {
  if (rank_ == 0) {
    const std::vector<int> missing = collect();
    // Twice, since a rank that leaves the meeting posts its note and then looks dead.
    const std::optional<Note> refusal = refusal_so_far(missing) ? refusal_so_far(collect()) : std::nullopt;
    if (!refusal) return wait.report(missing.empty() ? std::vector{0} : std::vector<int>(), "to do its part");
    announce(*refusal);
  } else if (const bool is_dead = has_died(0); verdict_so_far()) {
    post(room_, note_name(round_ + 1, rank_), encode({}));
  } else if (is_dead) {
    base::error("rank 0 has died in the restart, so rank {} gives up", rank_);
  } else {
    return;
  }
  ::_exit(kExitOnRefusal);
}

void Meeting::end_watch() {
  if (!watch_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  wake_.notify_one();
  watch_.join();
}

void Meeting::leave() noexcept {
  try {
    end_watch();
    if (rank_ != 0) {
      post(room_, note_name(round_, rank_), encode({}));
      return sign_.reset();
    }
    for (Wait wait;; wait.nap()) {
      require_room();
      const auto is_awaited = [&](int rank) {
        return was_seen_[rank] ? !has_died(rank) : wait.so_far() < kGrace;
      };
      const std::vector<int> missing = collect();
      if (std::ranges::none_of(missing, is_awaited)) break;
      wait.report(missing, "to go on");
    }
    sign_.reset();  // NFS would keep an open file under another name
    store::remove_tree(room_);
    ::rmdir(place_.c_str());
  } catch (const std::exception&) {
    return;  // the next launch removes the room
  }
}

}  // namespace shepherd
