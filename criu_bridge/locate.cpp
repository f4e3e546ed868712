#include "criu_bridge/locate.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "base/error.hpp"
#include "base/values.hpp"

namespace criu_bridge {
namespace {

constexpr const char* kProvidedCriu = "/opt/ckptpmpi/criu/bin/criu";  // by ci/setup
constexpr std::string_view kSystemDirs = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin";
constexpr std::array<int, 2> kSufficient{CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN};

bool suffices(const Capabilities::Set& set) {
  return std::ranges::any_of(kSufficient, [&](int bit) { return (set.at(bit / 32) >> (bit % 32) & 1) != 0; });
}

bool has_file_capability(const std::string& path) {
  vfs_ns_cap_data stored{};
  struct statvfs mount {};
  return ::getxattr(path.c_str(), "security.capability", &stored, sizeof stored) > 0 &&
         (stored.magic_etc & VFS_CAP_FLAGS_EFFECTIVE) != 0 &&
         suffices({stored.data[0].permitted, stored.data[1].permitted}) &&
         std::ranges::any_of(kSufficient, [](int bit) { return ::prctl(PR_CAPBSET_READ, bit) == 1; }) &&
         ::statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) == 0 &&
         ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0;
}

Privilege privilege_of(const std::string& path) {
  // What this process has, it got through exec, and so will CRIU.
  if (suffices(own_capabilities().effective))
    return ::geteuid() == 0 ? Privilege::Root : Privilege::Capability;
  return has_file_capability(path) ? Privilege::Capability : Privilege::UserNamespace;
}

void add_if_program(std::vector<Criu>& found, const std::string& path) {
  std::array<char, PATH_MAX> real{};
  struct stat status {};
  if (::realpath(path.c_str(), real.data()) == nullptr || ::stat(real.data(), &status) != 0 ||
      !S_ISREG(status.st_mode) || ::access(real.data(), X_OK) != 0 ||
      std::ranges::find(found, std::string(real.data()), &Criu::path) != found.end()) {
    return;
  }
  found.push_back({real.data(), privilege_of(real.data())});
}

std::vector<Criu> search_path(std::string_view name) {
  const char* path = std::getenv("PATH");
  const std::string dirs = fmt::format("{}:{}", path != nullptr ? path : "", kSystemDirs);
  std::vector<Criu> found;
  for (const std::string_view dir : base::split_list(dirs, ":")) {
    if (dir.starts_with('/')) add_if_program(found, fmt::format("{}/{}", dir, name));
  }
  return found;
}

}  // namespace

std::vector<Criu> find_criu(const std::string& chosen) {
  std::vector<Criu> found;
  if (chosen.find('/') != std::string::npos) {
    add_if_program(found, chosen);
  } else {
    found = search_path(chosen.empty() ? "criu" : chosen);
  }
  if (!chosen.empty()) {
    if (found.empty()) base::fail("CKPT_CRIU is '{}', which is not a program that this user can run", chosen);
    return {found.front()};
  }
  add_if_program(found, kProvidedCriu);
  if (found.empty())
    base::fail("CRIU is not installed. Run ci/setup, or install CRIU 4.1 or later, or set CKPT_CRIU");
  std::ranges::stable_sort(found, {}, &Criu::privilege);
  return found;
}

Capabilities own_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  ::syscall(SYS_capget, &header, sets.data());
  return {{sets[0].inheritable, sets[1].inheritable},
          {sets[0].permitted, sets[1].permitted},
          {sets[0].effective, sets[1].effective}};
}

}  // namespace criu_bridge
