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

 private:
  std::string name_;
};

}  // namespace malleable
