// A member is a process of a rank other than its leader: a child, a wrapper script, or a program without MPI.
//
// It has no thread of ours. At a cut the leader calls it with a message (process/threads/messages.hpp), and
// its first thread then takes it through the same parking, capture and fork as a leader's lead thread does.
// docs/internals/members.md explains this.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/records.hpp"
#include "criu_bridge/handover.hpp"
#include "files/files.hpp"
#include "files/programs/children.hpp"

namespace members {

// What libckptpmpi.so adds to a member's part. All but the first two run on the lead thread, with the others
// parked.
class Additions {
 public:
  virtual void in_forked_child() = 0;
  // In a signal handler.
  virtual void take_answer(std::uint64_t answer) = 0;
  // Throws base::Error if the process cannot be saved now. Otherwise go_on() will be called.
  virtual void begin() = 0;
  // Returns files to sync.
  virtual std::vector<std::string> save(std::uint64_t checkpoint, base::Records& records) = 0;
  // Before anything opens a descriptor.
  virtual void forget_old_launch() = 0;
  virtual void restore(const criu_bridge::Handover& handover, const base::Settings& settings) = 0;
  virtual void go_on(bool is_restored) = 0;
  // The job has stopped.
  virtual void end() = 0;

 protected:
  ~Additions() = default;
};

// In the constructor of a program that the rank has started.
void start_program(const files::Inheritance& inheritance, Additions* additions = nullptr);
// In that of any other process of a job that is checkpointed. It may become a rank, or be called by one.
void start_candidate(Additions* additions);

}  // namespace members
