// The messages of the control plane and their encoding. The ranks of a job all have one library, but the
// command may be newer. So any change to a Question or an Answer raises kProtocolVersion, except a new last
// Question that the command can do without: a root that does not know it hangs up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "control/attempt.hpp"
#include "seqnum/wave.hpp"

namespace control {

inline constexpr std::uint32_t kProtocolVersion = 2;
inline constexpr std::size_t kLongestMessage = std::size_t{256} << 20;
inline constexpr std::size_t kLongestText = 4096;  // longer text is cut when it is encoded
inline constexpr double kLongestSeconds = 1e8;

// ---- From parent to child ----

struct Wave {
  AttemptNumber attempt = 0;  // 0: the wave only collects frees
  CheckpointId id = 0;
  bool stop = false;
  bool by_signal = false;
  double seconds_left = 0;
  seqnum::Poll poll;
  bool ending = false;
};

struct Decision {
  AttemptNumber attempt = 0;
  Step step = Step::Frozen;
  bool again = false;
  Sums sums{};
  std::vector<std::string> notes{};
};

inline Phase phase_after(const Decision& decision) {
  if (decision.again) return Phase::Negotiating;
  return decision.step == Step::Forked ? Phase::Writing : Phase::Draining;
}

struct End {
  AttemptNumber attempt = 0;
  CheckpointId id = 0;
  bool stop = false;
  Outcome outcome;
  bool ending = false;
};

// Every rank is in MPI_Finalize.
struct Farewell {};

using Down = std::variant<Wave, Decision, End, Farewell>;

// ---- From child to parent, each for the child's whole subtree ----

// A rank has news for the next wave.
struct Stirred {};

struct Vote {
  AttemptNumber attempt = 0;
  Step step = Step::Frozen;
  bool again = false;
  Sums sums{};
  std::vector<std::string> notes{};
};

struct Progress {
  AttemptNumber attempt = 0;
  bool done = false;
  Totals totals;
};

// The subtree has given the attempt up. It goes ahead of anything else that the subtree says of the attempt.
struct Failure {
  AttemptNumber attempt = 0;
  std::string why;
};

// Any attempt from `first` on will do.
struct Request {
  AttemptNumber first = 0;
  bool stop = false;
  bool by_signal = false;
  bool ending = false;
};

// The answer that the parent expects is late because of this rank.
struct Waiting {
  std::uint32_t rank = 0;
  bool silent = false;  // its control thread does not answer
  friend bool operator==(const Waiting&, const Waiting&) = default;
};

struct Finalizing {};

using Up = std::variant<seqnum::Report, Stirred, Vote, Progress, Failure, Request, Waiting, Finalizing>;

// ---- Between the command and the root ----

struct AskStatus {};
struct AskCheckpoint {
  bool stop = false;
};

// The command has got a SIGTERM for the job.
struct AskEnding {
  bool at_once = false;  // a second one
};

// What is left of the allocation, whose limit may have changed. The answer is a Status.
struct TellTimeLeft {
  double seconds = 0;
};

// Comes before the Result of an AskEnding if ranks have got the signal too.
struct AlsoSignalled {};

// Images hold libraries of version 1, which know the first two of each. Those must stay as they are.
using Question = std::variant<AskStatus, AskCheckpoint, AskEnding, TellTimeLeft>;
using Answer = std::variant<Status, Result, AlsoSignalled>;

// For Down, Up, Question and Answer. decode() throws base::Error unless `bytes` is exactly one message.
template <class Message>
std::string encode(const Message& message);
template <class Message>
Message decode(std::string_view bytes);

}  // namespace control
