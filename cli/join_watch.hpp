// Tells the user when a launch runs without a rank that could be saved.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/clock.hpp"
#include "store/identity.hpp"

namespace cli {

class JoinWatch {
 public:
  // Before the launch. A batch script may work for long before it starts any rank.
  JoinWatch(std::string dir, bool is_batch_script);

  // While it is, call look() a few times a second.
  bool is_waiting() const { return is_waiting_; }
  void look();
  // When the launch has succeeded.
  void end();

 private:
  // A rank that is gone again has left a contact, and a shepherd the script's progress.
  using Traces = std::pair<std::optional<std::string>, std::optional<store::Input>>;
  Traces traces() const;
  bool has_anyone_joined() const;

  std::string dir_;
  Traces before_ = traces();
  base::Deadline deadline_;
  bool is_waiting_;
  bool has_looked_ = false;
};

}  // namespace cli
