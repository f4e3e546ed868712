// What the data sets of one process have in common. While any is open, the job takes no process images.
#pragma once

#include <string>

namespace malleable {

class OpenSet {
 public:
  // Throws Failure if this process has the set open already.
  explicit OpenSet(std::string name);
  OpenSet(const OpenSet&) = delete;
  OpenSet& operator=(const OpenSet&) = delete;
  ~OpenSet();

  // This process has not had it open before.
  bool is_first() const { return first_; }

 private:
  std::string name_;
  bool first_;
};

// Once a probe has told the program to stop, the commits of all its sets are marked as those of a stop.
void note_told_to_stop();
bool told_to_stop();

}  // namespace malleable
