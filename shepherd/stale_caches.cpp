#include "shepherd/stale_caches.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <set>

#include "base/paths.hpp"
#include "base/words.hpp"
#include "journal/rollback.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

// Each is ended by a zero byte, and comes after its directory.
std::string paths_to_be_changed(const base::Settings& settings, std::uint64_t checkpoint) {
  std::set<std::string> paths;
  for (std::string path : journal::pending_changes(settings.dir, checkpoint, settings).touched) {
    while (path.size() > 1 && paths.insert(path).second) path = base::parent_of(path);
  }
  std::string list;
  for (const std::string& path : paths) list.append(path).push_back('\0');
  return list;
}

void ask_server_about(const std::string& path) {
  struct statx status {};
  ::syscall(SYS_statx, AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS,
            &status);
}

}  // namespace

Team::Step plan_for_all_hosts(Team& team, const base::Settings& settings, std::uint64_t checkpoint) {
  const bool needs_all =
      team.first_finds([&] { return journal::concerns_own_disks(settings.dir, checkpoint); });
  Team::Step undo = [] {};
  team.all_do([&] {
    if (needs_all || team.is_first())
      undo = journal::plan_roll_back(settings.dir, checkpoint, team.rank(), settings);
  });
  return undo;
}

void undo_for_all_hosts(Team& team, const Team::Step& undo, const base::Settings& settings,
                        std::uint64_t checkpoint) {
  const std::vector<std::uint64_t>& hosts = team.meeting().hosts();
  if (std::ranges::count(hosts, hosts.front()) == std::ssize(hosts)) return team.all_do(undo);
  const std::string list = team.meeting().room() + "/rolled-back";
  team.first_does([&] { store::replace_file(list, paths_to_be_changed(settings, checkpoint)); });
  team.all_do(undo);
  team.all_do([&] {
    if (team.is_first() || std::ranges::find(hosts, hosts[team.rank()]) != hosts.begin() + team.rank())
      return;
    ask_server_about(team.meeting().room());
    const std::string paths = store::read_whole(list, SIZE_MAX).value_or("");
    for (const std::string_view path : base::split(paths, std::string(1, '\0')))
      ask_server_about(std::string(path));
  });
}

}  // namespace shepherd
