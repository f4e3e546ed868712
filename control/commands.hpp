// The root's side of client.hpp: the connections of ckptpmpi commands that know the token. Each asks
// one question. A command that goes away or stops reading is dropped, and the checkpoint that it asked for
// goes on.
#pragma once

#include <optional>
#include <vector>

#include "control/channel.hpp"
#include "control/coordinator.hpp"

namespace control {

class Commands {
 public:
  void add(Channel channel, base::Deadline now);
  void serve(Coordinator& coordinator, base::Deadline now);
  // Answers those that wait for this attempt, and all if the job now stops or ends.
  void attempt_ended(AttemptNumber attempt, const Result& result, const Coordinator& coordinator);

  void add_interests(std::vector<pollfd>& fds) const;
  // When serve() is next due.
  base::Deadline alarm() const;
  // Forgets all descriptors without closing them.
  void disown();

 private:
  struct Command {
    Channel channel;
    base::Deadline due;  // for its question, and then for the next report of progress
    std::optional<AttemptNumber> awaits;
    bool asks_ending = false;
  };

  // False once the command is dealt with.
  bool serve(Command& command, Coordinator& coordinator, base::Deadline now);

  std::vector<Command> commands_;
  bool hurried_ = false;  // a command has told of a second SIGTERM
};

}  // namespace control
