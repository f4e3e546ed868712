// What makes two launches the same job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace store {

struct JobIdentity {
  std::string program;                 // absolute
  std::vector<std::string> arguments;  // without the program's name
  std::string working_dir;
  std::string array_index;  // empty outside a job array

  bool operator==(const JobIdentity&) const = default;
};

std::vector<std::string> own_command_line();

// Call it before main, which may change both the arguments and the directory.
JobIdentity identify_this_process();

// For gathering the identities of ranks that differ, as in `mpirun ./a : ./b`.
std::string pack_identity(const JobIdentity& identity);
JobIdentity unpack_identity(std::string_view packed);

JobIdentity map_identity(const JobIdentity& identity, const std::vector<base::PathMapping>& map);

// Empty if `now` is `saved`, as it is or under `map`. Otherwise a phrase that says how they differ.
std::string difference(const JobIdentity& saved, const JobIdentity& now,
                       const std::vector<base::PathMapping>& map);

// The program, or a file that its arguments name, as it was when the job started.
struct Input {
  std::string path;
  std::uint64_t size = 0;
  std::uint64_t modified_ns = 0;
  std::uint64_t checksum = 0;  // 0 for a file too large to be worth reading

  bool operator==(const Input&) const = default;
};

// Nothing unless it is a regular file.
std::optional<Input> stamp(const std::string& path);
std::optional<Input> stamp_with_sum(const std::string& path);

// The program comes first.
std::vector<Input> find_inputs(const JobIdentity& identity);
bool has_changed(const Input& input);

}  // namespace store
