// Which file system a journal's domain is for, and whether a restart's host has it.
//
// Every host has a /tmp, so one host's records would fit another's files. A host is not known by its name,
// which containers change, nor by its boot id, which they share. So a domain describes the mount itself.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace journal {

inline constexpr std::string_view kDiskDomainPrefix = "disk-";
// Logs of version 1 have one domain for all of a host's disks. The boot id follows.
inline constexpr std::string_view kBootDomainPrefix = "host-";

// Tells the mounts of this process apart. For a path that does not exist, it is that of the nearest that
// does.
struct MountId {
  std::uint64_t device = 0;
  std::uint64_t mount = 0;

  auto operator<=>(const MountId&) const = default;
};
MountId mount_of(std::string path);

struct Domain {
  std::string name;
  std::string disk{};  // what its file "disk" holds; empty for the shared domain
};
Domain domain_of(const std::string& directory, const std::string& checkpoint_dir);

// The name that the domain in `directory` would have on this host now; none if its disk is not here. Throws
// base::Error.
std::optional<std::string> name_on_this_host(const std::string& domain, const std::string& directory);

}  // namespace journal
