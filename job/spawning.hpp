// How a job and the processes that it spawns find out whether they can be saved together.
//
// Either side may lack the library, and would then never answer an MPI call of the other's. So they speak
// through files first. Everything throws base::Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace job {

class Invitation {
 public:
  // For rank 0, before the spawn. The spawned ranks are to be numbered from `first`.
  static Invitation issue(const std::string& dir, int first);
  // For a spawned process, before it starts MPI.
  static std::optional<Invitation> find(const std::string& dir);

  int first() const { return first_; }

  void accept(int rank) const;
  // For rank 0, after the spawn: they are admitted if `spawned` have accepted.
  bool decide(int spawned) const;
  // Nothing until that is decided.
  std::optional<bool> is_admitted() const;

  // A spawned rank that has disconnected says so as it exits. `dir` is where the job is by then.
  void note_exit(const std::string& dir, int rank) const;
  int exits(const std::string& dir) const;

 private:
  Invitation(std::string dir, std::uint64_t token, int first)
      : dir_(std::move(dir)), token_(token), first_(first) {}
  std::string file(const std::string& dir, std::string_view name) const;
  int count(const std::string& dir, std::string_view kind) const;

  std::string dir_;
  std::uint64_t token_;
  int first_;
};

// While no spawned process is starting or leaving. Throws nothing.
void forget_spawns(const std::string& dir);

}  // namespace job
