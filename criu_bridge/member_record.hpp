// What a rank with members records of its processes, for the shepherd that restores them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace criu_bridge {

inline constexpr std::string_view kMemberRecord = "members";

struct MemberRecord {
  // Ids are those that the application knows, but for `kernel_pid`.
  struct Process {
    pid_t pid = 0;
    pid_t kernel_pid = 0;
    pid_t parent = 0;  // 0 for the root, and for an orphan
    pid_t group = 0;
    pid_t session = 0;
    int image = 0;              // 0 is the leader's
    std::optional<int> status;  // of one that has ended and has not been waited for. It has no image
  };

  std::vector<Process> processes;   // the root first, and each parent before its children
  std::vector<std::string> launch;  // the root's environment
};

std::string encode(const MemberRecord& record);
MemberRecord decode_member_record(std::string_view bytes);  // throws base::Error

// What goes before the names of an image's streams in the rank's part of a checkpoint.
std::string stream_prefix(int image);

}  // namespace criu_bridge
