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

  // How this launch stands to the set's saved data. It outlasts a close.
  struct Standing {
    bool has_asked = false;   // for a restore or a saved count
    bool is_own = false;      // it has restored the newest commit, or made it
    bool has_failed = false;  // its last restore did, or a commit was refused for want of one
  };

  const Standing& standing() const { return *standing_; }
  void note_asked() { standing_->has_asked = true; }
  void note_outcome(bool is_own);

 private:
  std::string name_;
  Standing* standing_ = nullptr;
};

}  // namespace malleable
