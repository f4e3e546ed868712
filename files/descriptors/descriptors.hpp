// The application's descriptors, at the cut and after a restart. Everything throws base::Error.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "files/descriptors/nameless.hpp"
#include "files/saved.hpp"
#include "files/state.hpp"

namespace files {

// Without members, only the channels that lead out of the process are listed.
std::vector<Holdings::Held> list_descriptors(State& state, bool has_members);
void save_descriptors(State& state, Saved& saved);

// Holds the application's numbers from its construction on, so that nothing opened meanwhile takes one.
class DescriptorRestore {
 public:
  // Moves those of `launcher` that are in the way, and rewrites `environment` to match.
  DescriptorRestore(State& state, const Saved& saved, std::span<const int> launcher,
                    std::vector<std::string>& environment);

  // All but the borrowed ones.
  void reopen(NamelessFiles& nameless);
  // A member may have closed the standard streams, and must not keep the launcher waiting for them.
  void close_unwanted(std::span<const int> launcher) const;

 private:
  base::ScopedFd make(const Description& description, NamelessFiles& nameless);
  base::ScopedFd open_named(const NamedFile& file, int flags) const;
  base::ScopedFd continue_output(const InheritedOutput& output, int flags) const;

  State& state_;
  const Saved& saved_;
  std::array<base::ScopedFd, 3> streams_;
  std::map<int, int> moved_;  // the launcher's descriptors that were in the way, to where they are now
  std::vector<std::array<base::ScopedFd, 2>> channels_;
  std::vector<int> first_number_;  // by description
};

struct Loan {
  base::ScopedFd descriptor;
  SocketNames names{};
};
using Loans = std::map<std::uint64_t, Loan>;  // by key

// Puts the borrowed descriptors in place, and then does what needs all of them.
void complete_descriptors(State& state, const Saved& saved, Loans loans);

// Labels a descriptor that the first launch has passed on under the number `inherited_as`.
void label_inherited(State& state, int fd, int inherited_as);

}  // namespace files
