// How the shepherds of one launch agree, without MPI, through files in the checkpoint directory.
//
// In each round every rank leaves a note and rank 0 answers with the gravest. A dead launch may have left
// notes and answers under the same key, so rank 0 opens a room with a random name, and the others trust a
// room only once its first answer repeats the random number in their own first note. The key need only keep
// launches apart that run at the same time.
//
// A restore may take long, so a thread keeps watch between the rounds. If another rank refuses or dies
// meanwhile, it ends this process, and with it CRIU and the restored rank.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "shepherd/liveness.hpp"
#include "shepherd/waiting.hpp"

namespace shepherd {

struct Note {
  enum class Kind : char { Fine = '0', Damaged = '1', Refused = '2' };  // by gravity

  Kind kind = Kind::Fine;
  std::string text;
};

// Everything throws base::Error if the directory fails, or if rank 0 does not answer in time.
class Meeting {
 public:
  // Returns once all ranks have come.
  Meeting(std::string place, int rank, int ranks, base::Seconds patience);
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() { end_watch(); }

  // The gravest note; among equals, the lowest rank's. A rank that dies has refused. One that is seen to live
  // is waited for, and any other for as long as `patience`. Rank 0 logs a refusal before any other rank
  // learns of it, since their exit may get it killed.
  Note agree(const Note& own, base::Seconds patience);

  // Rank 0 waits until all have read the last answer, and removes the room. Never throws.
  void leave() noexcept;

  // Names this launch and no other.
  const std::string& room() const { return room_; }
  // By rank; equal for ranks on one host.
  const std::vector<std::uint64_t>& hosts() const { return hosts_; }

 private:
  void require_launcher() const;
  void require_room() const;
  void open_room(base::Seconds patience);
  void find_room(base::Seconds patience);
  bool has_died(int rank) const;
  void next_round();

  // For rank 0. The first reads the notes that have come, and returns the ranks whose have not.
  std::vector<int> collect();
  std::optional<Note> refusal_so_far(const std::vector<int>& missing) const;
  Note decide(const Note& own, base::Seconds patience);
  void announce(const Note& verdict) const;
  // For the others.
  std::optional<Note> verdict_so_far() const;
  Note await_verdict(base::Seconds patience) const;

  void keep_watch();
  void look_out(Wait& wait);
  void end_watch();

  std::string place_;
  int rank_;
  int ranks_;
  pid_t launcher_;
  std::string room_;
  std::vector<std::uint64_t> hosts_;
  std::optional<SignOfLife> sign_;
  std::vector<bool> was_seen_;  // by rank: whether its sign of life shows here

  std::mutex mutex_;  // for all below; agree() holds it
  int round_ = 0;
  std::vector<std::string> notes_;  // of this round by rank, empty where none has come
  bool is_over_ = false;
  std::condition_variable wake_;
  std::thread watch_;
};

}  // namespace shepherd
