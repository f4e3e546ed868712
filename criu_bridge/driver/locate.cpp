#include "criu_bridge/driver/locate.hpp"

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
#include "base/paths.hpp"
#include "base/values.hpp"

namespace criu_bridge {
namespace {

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

// What this process has, it got through exec, and so will CRIU.
Privilege inherited_privilege() {
  if (!suffices(own_capabilities().effective)) return Privilege::UserNamespace;
  return ::geteuid() == 0 ? Privilege::Root : Privilege::Capability;
}

// Free of links. Empty unless this user can run it.
std::string real_program(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  struct stat status {};
  const bool is_program = ::realpath(path.c_str(), real.data()) != nullptr &&
                          ::stat(real.data(), &status) == 0 && S_ISREG(status.st_mode) &&
                          ::access(real.data(), X_OK) == 0;
  return is_program ? real.data() : "";
}

std::string prefix_of(const std::string& program) { return base::parent_of(base::parent_of(program)); }

// Empty unless ci/criu has unpacked the program.
std::string own_loader(const std::string& program) {
  const std::string tree = prefix_of(program);
  if (::access((tree + "/doc/criu/copyright").c_str(), F_OK) != 0) return "";
  return real_program(tree + "/lib/ld-linux-x86-64.so.2");
}

bool is_at_home(const std::string& program) {
  return program == real_program(fmt::format("{}/bin/criu", kCriuHome));
}

// A file's capability counts only if the file itself is started.
void add_ways_to_start(std::vector<Criu>& found, const std::string& program) {
  if (program.empty() || std::ranges::find(found, program, &Criu::path) != found.end()) return;
  const Privilege inherited = inherited_privilege();
  const std::string loader = is_at_home(program) ? "" : own_loader(program);
  if (inherited == Privilege::UserNamespace && has_file_capability(program)) {
    found.push_back({program, Privilege::Capability});
    if (loader.empty()) return;
  }
  found.push_back({program, inherited, loader});
}

std::vector<std::string> search_path(std::string_view name) {
  const char* path = std::getenv("PATH");
  const std::string dirs = fmt::format("{}:{}", path != nullptr ? path : "", kSystemDirs);
  std::vector<std::string> found;
  for (const std::string_view dir : base::split_list(dirs, ":")) {
    if (dir.starts_with('/')) found.push_back(real_program(fmt::format("{}/{}", dir, name)));
  }
  std::erase(found, "");
  return found;
}

std::vector<std::string> unpacked_programs() {
  constexpr std::string_view kInPrefix = "libexec/ckptpmpi/criu/bin/criu";
  std::vector<std::string> places{
      fmt::format("{}/{}", prefix_of(base::link_target("/proc/self/exe")), kInPrefix),
      fmt::format("{}/bin/criu", kCriuHome)};
  if (const char* home = std::getenv("HOME")) places.push_back(fmt::format("{}/.local/{}", home, kInPrefix));
  std::ranges::transform(places, places.begin(), real_program);
  return places;
}

std::string chosen_program(const std::string& chosen) {
  const std::vector<std::string> found =
      chosen.find('/') != std::string::npos ? std::vector{real_program(chosen)} : search_path(chosen);
  if (found.empty() || found.front().empty()) {
    base::fail("CKPT_CRIU is '{}', which is not a program that this user can run. Correct it, or unset it",
               chosen);
  }
  return found.front();
}

}  // namespace

std::vector<std::string> Criu::command() const {
  if (loader.empty()) return {path};
  // The loader expands $ORIGIN itself, so the tree's path may have any character.
  return {loader, "--inhibit-rpath", "", "--library-path", "$ORIGIN/../lib", path};
}

std::vector<Criu> find_criu(const std::string& chosen) {
  std::vector<Criu> found;
  if (!chosen.empty()) {
    add_ways_to_start(found, chosen_program(chosen));
    return found;
  }
  for (const std::string& program : search_path("criu")) add_ways_to_start(found, program);
  for (const std::string& program : unpacked_programs()) add_ways_to_start(found, program);
  if (found.empty()) {
    base::fail(
        "there is no CRIU in PATH, in libexec/ckptpmpi/criu of this installation or in {}. Use the release "
        "archive, which has one, or run ci/setup, or set CKPT_CRIU to CRIU 3.19 or later. A container must "
        "have it bound in",
        kCriuHome);
  }
  std::ranges::stable_sort(found, {}, &Criu::privilege);
  // The unpacked ones are all alike, so none is worth trying after one that is sure to start.
  const auto last = std::ranges::find_if(
      found, [](const Criu& criu) { return !criu.loader.empty() || is_at_home(criu.path); });
  if (last != found.end()) found.erase(last + 1, found.end());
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
