// How the shepherds of one launch agree, without MPI.
//
// In each round every rank gives a note, and rank 0 answers with the gravest. The notes of one host go to its
// delegate (neighbours.hpp), and only delegates use the checkpoint directory (room.hpp). So the files there,
// and rank 0's work, grow with the hosts. roles.hpp has each shepherd's part.
//
// A restore may take long, so a thread keeps watch between the rounds. If another rank refuses or dies
// meanwhile, it ends this process, and with it CRIU and the restored rank.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "shepherd/roles.hpp"

namespace shepherd {

// Everything throws base::Error if the directory fails, or if rank 0 does not answer in time.
class Meeting {
 public:
  // Returns once all ranks have come.
  Meeting(const Venue& venue, base::Seconds patience);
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
  // A directory in it for the ranks of this host, which is there once they have agreed on anything. Their
  // files would lengthen what rank 0 lists.
  const std::string& corner() const { return corner_; }
  // By rank; equal for ranks on one host.
  const std::vector<std::uint64_t>& hosts() const { return hosts_; }

 private:
  void keep_watch();
  void end_watch();

  std::string room_;
  std::string corner_;
  std::vector<std::uint64_t> hosts_;

  std::mutex mutex_;  // for all below; agree() holds it
  std::unique_ptr<Role> role_;
  int round_ = 0;
  bool is_over_ = false;
  std::condition_variable wake_;
  std::thread watch_;
};

}  // namespace shepherd
