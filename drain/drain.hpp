// The drain: with every rank frozen, leaves nothing inside MPI that a restart would lose.
//
// Nothing is sent after begin(), so each rank's figures can only fall. Once the job-wide sums are both zero
// they stay so, whenever each rank took its own.
#pragma once

#include <cstdint>

namespace drain {

struct Remainder {
  // Summed over the job, modulo 2^64: messages that were sent and have reached neither a buffer nor a queue.
  std::uint64_t in_flight = 0;
  // Requests and messages of this rank that MPI has yet to complete.
  std::uint64_t unsettled = 0;
};

void begin();
Remainder step();
// Call once an agreement has shown that every rank has begun. Until then step() takes no message out of MPI:
// that would complete a synchronous send whose sender has not given notice of it yet.
void all_have_begun();
void finish();
void abandon() noexcept;

// In the live rank, and after rebuild(): takes up what the cut held back.
void resume();

// In the restored process: before MPI is reset, and after its objects have been rebuilt.
void forget_mpi();
void rebuild();

}  // namespace drain
