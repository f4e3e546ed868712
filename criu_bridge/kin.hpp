// Finds the processes of a rank that have lost their parents, and so hang on no branch of its tree.
//
// Each launch of a rank has a random mark. A program that the rank starts has it in its environment, as /proc
// shows that. A process that only forks descend from the rank's root has the root's stack, and a mapping that
// is named after the mark.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace criu_bridge {

// Its value begins with the mark, as "16:" and sixteen hexadecimal digits.
inline constexpr const char* kMemberVariable = "CKPTPMPI_CHILD_OF";
std::string mark_as_text(std::uint64_t mark);

struct Marks {
  std::uint64_t mark = 0;
  std::uint64_t stack_of_root = 0;

  bool are_on(pid_t pid) const;
};

// Makes the mapping, in the place of this process's earlier one. Throws base::Error.
void wear_mark(std::uint64_t mark);

// The kernel gives an orphan to one of the root's ancestors. Snapshots are left out.
std::vector<pid_t> orphans_of(pid_t root, const Marks& marks);

// The reaper is a helper that kills all of a rank's processes when the root ends, however that happens. Left
// alive, they would go on changing files under a restart. Returns its pid. Throws base::Error.
pid_t start_reaper(const std::string& tool, const Marks& marks);
// Its own part. Standard input is a pidfd of the root.
void reap_when_root_ends(const Marks& marks);

}  // namespace criu_bridge
