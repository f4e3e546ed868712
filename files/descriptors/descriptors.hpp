// The application's descriptors, at the cut and after a restart. Both calls throw base::Error.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "files/descriptors/nameless.hpp"
#include "files/saved.hpp"
#include "files/state.hpp"

namespace files {

void save_descriptors(const State& state, Saved& saved);

// Holds the application's numbers from its construction on, so that nothing opened meanwhile takes one.
class DescriptorRestore {
 public:
  // Moves those of `launcher` that are in the way, and rewrites `environment` to match.
  DescriptorRestore(State& state, const Saved& saved, std::span<const int> launcher,
                    std::vector<std::string>& environment);

  void reopen(NamelessFiles& nameless);
  // Last of all, since closing any descriptor of a file drops the process's fcntl locks on it.
  void take_locks() const;

 private:
  base::ScopedFd make(const Description& description, NamelessFiles& nameless);
  base::ScopedFd open_named(const NamedFile& file, int flags) const;
  base::ScopedFd continue_output(const InheritedOutput& output, int flags) const;
  void label(const Descriptor& descriptor) const;
  void fill_poll_sets() const;

  State& state_;
  const Saved& saved_;
  std::array<base::ScopedFd, 3> streams_;
  std::map<int, int> moved_;  // the launcher's descriptors that were in the way, to where they are now
  std::vector<std::array<base::ScopedFd, 2>> channels_;
  std::vector<int> first_number_;  // by description
};

// Labels a descriptor that the first launch has passed on under the number `inherited_as`.
void label_inherited(State& state, int fd, int inherited_as);

}  // namespace files
