// Keeps a job that runs on from being killed for the memory that its snapshots take.
//
// Each page that the rank changes before the snapshot has freed it is copied. A thread watches the room that
// is left, and holds the rank while that is less than a reserve. Every writer of the host does the same.
//
// A hold cannot reach a thread within one long system call. If the reserve goes all the same, the guard kills
// the snapshot, and the checkpoint is taken again while the job waits. Should the kernel come first, it
// chooses the snapshot too.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "criu_bridge/hold.hpp"
#include "criu_bridge/image_writer.hpp"
#include "platform/memory_gauge.hpp"

namespace image {

class RoomGuard {
 public:
  // Does nothing if the request has no reserve. Throws base::Error.
  RoomGuard(const criu_bridge::WriteRequest& request, const std::vector<pid_t>& snapshots);
  RoomGuard(const RoomGuard&) = delete;
  RoomGuard& operator=(const RoomGuard&) = delete;
  ~RoomGuard() { end(); }

  bool is_room_short() const { return is_short_; }
  // CRIU has ended the next snapshot, as it should.
  void note_dumped() { ++dumped_; }
  // Once the snapshots are gone. Returns for how long the rank has been held, in seconds.
  double end();
  // After a failure before end(): whether a snapshot is gone, and a lack of room may be why.
  bool has_lost_snapshot() const;

 private:
  void run();
  // Returns the time until the next look.
  base::Seconds look();

  const platform::MemoryGauge gauge_;
  criu_bridge::Hold hold_;
  std::vector<base::ScopedFd> snapshots_;  // pidfds
  std::size_t dumped_ = 0;
  double bytes_per_second_;
  std::uint64_t reserve_ = 0;
  std::uint64_t last_resort_ = 0;
  base::Clock::time_point last_look_;
  double held_seconds_ = 0;
  std::atomic<bool> is_short_ = false;
  std::atomic<bool> was_tight_;
  std::atomic<bool> has_killed_ = false;

  std::mutex mutex_;
  std::condition_variable ended_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace image
