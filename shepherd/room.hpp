// The directory in CKPT_DIR through which rank 0 and the delegates of other hosts talk.
//
//   ROOM/alive              each holds a lock on one byte: see SignOfLife
//   ROOM/answers/ROUND      rank 0's. That of round 0 lists all groups
//   ROOM/corners/HOST/      see Meeting::corner()
//   ROOM/RANK.ROUND         a delegate's only file: its ranks are done, and have nothing to say
//   ROOM/RANK.ROUND.N       or else its Nth report of the round, which in round 0 is its Group
//
// So a usual round costs each host one rename and one read, and rank 0 reads nothing but the directory.
//
// A dead launch may have left a room under the same key. So rank 0 gives its room a random name, and a
// delegate trusts a room only once the first answer there repeats its ticket.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shepherd/liveness.hpp"
#include "shepherd/notes.hpp"

namespace shepherd {

// Everything here throws base::Error if the directory fails.

// Rank 0's side. It knows only the groups of other delegates.
class Room {
 public:
  Room(const std::string& place, int ranks);

  const std::string& name() const { return name_; }
  void require_presence() const;
  // Reads what is new.
  void collect();

  // In round 0.
  std::vector<int> missing_besides(const std::vector<int>& own) const;
  // Ends that round, and returns all groups.
  std::vector<Group> admit(const Group& own);

  // In later rounds.
  bool has_guests() const { return !guests_.empty(); }
  bool is_complete() const;
  Report report() const;
  // Those that are awaited and have died count as having refused.
  void look_for_deaths();
  // A rank that is awaited, on a host whose death would not show.
  std::optional<int> awaited_unseen() const;
  bool awaits_the_living() const;
  void answer(std::string_view verdict);

  void remove() noexcept;

 private:
  struct Guest {
    Group group;
    bool was_seen = false;  // its sign of life shows here
    std::uint64_t version = 0;
    std::optional<Report> report{};

    bool is_awaited() const { return !report || !report->awaited.empty(); }
  };

  void take(const std::string& file, int delegate, std::uint64_t version);

  std::string place_;
  std::string name_;
  std::string path_;
  int ranks_;
  std::optional<SignOfLife> sign_;
  std::uint64_t round_ = 0;
  std::map<int, Guest> guests_;  // by delegate
};

// A delegate's side.
class Seat {
 public:
  Seat(std::string room, int rank);

  void require_presence() const;
  bool has_been_answered() const { return round_ > 0; }
  bool sees_root() const { return sign_.is_seen(0); }

  // Both do nothing if that is what was posted last.
  void post(const Group& group);
  void post(const Report& report);
  // That of this round, if it has come. The next round then begins.
  std::optional<std::string> take_answer();

 private:
  void replace_post(const std::string& text);

  std::string room_;
  int rank_;
  SignOfLife sign_;
  std::uint64_t round_ = 0;
  std::uint64_t version_ = 0;
  std::string file_;                   // that holds the last post
  std::optional<std::string> posted_;  // in this round
};

}  // namespace shepherd
