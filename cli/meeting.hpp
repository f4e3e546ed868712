// How the shepherds of one launch agree, without MPI, through files in the checkpoint directory.
//
// In each round every rank leaves a note and rank 0 answers with the gravest. A dead launch may have left
// notes and answers under the same key, so rank 0 opens a room with a random name, and the others trust a
// room only once its first answer repeats the random number in their own first note. The key need only keep
// launches apart that run at the same time.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace cli {

struct Note {
  enum class Kind : char { Fine = '0', Damaged = '1', Refused = '2' };  // by gravity

  Kind kind = Kind::Fine;
  std::string text;
};

// The same for all ranks of this launch, under any launcher.
std::string launch_key();

// Everything throws base::Error if the directory fails, or if rank 0 does not answer in time.
class Meeting {
 public:
  // Returns once all ranks have come.
  Meeting(std::string place, int rank, int ranks, base::Seconds patience);

  // The gravest note; among equals, the lowest rank's. A rank whose note does not come in time has refused.
  // Rank 0 logs a refusal before any other rank learns of it, since their exit may get it killed.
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
  // For rank 0: this round's notes by rank, empty where none has come.
  std::vector<std::string> gather(base::Seconds patience);

  std::string place_;
  int rank_;
  int ranks_;
  pid_t launcher_;
  std::string room_;
  std::vector<std::uint64_t> hosts_;
  int round_ = 0;
};

}  // namespace cli
