#include "image/rank_processes.hpp"

#include <algorithm>
#include <map>

#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace image {
namespace {

using criu_bridge::ToRestore;
using Process = criu_bridge::MemberRecord::Process;

std::vector<std::vector<Process>> trees_in(const std::vector<Process>& processes) {
  std::vector<std::vector<Process>> trees;
  std::map<pid_t, std::size_t> tree_of;
  for (const Process& process : processes) {
    const auto parent = tree_of.find(process.parent);
    const std::size_t tree = tree_of[process.pid] = parent != tree_of.end() ? parent->second : trees.size();
    if (tree == trees.size()) trees.emplace_back();
    trees[tree].push_back(process);
  }
  return trees;
}

// A process can only be given its parent's session or one of its own, and a group whose leader is in that
// session. Where the leader has gone, or is outside the tree, the first that remains takes its place.
std::vector<ToRestore> arrange(const std::vector<Process>& tree) {
  std::vector<ToRestore> arranged(tree.size());
  for (std::size_t index = 1; index < tree.size(); ++index) {
    const std::size_t parent = std::ranges::find(tree, tree[index].parent, &Process::pid) - tree.begin();
    arranged[index].parent = parent;
    arranged[index].session_leader =
        tree[index].session == tree[parent].session ? arranged[parent].session_leader : index;
  }
  std::map<std::pair<std::size_t, pid_t>, std::size_t> leaders;  // by session and group
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const auto [leader, is_first] =
        leaders.try_emplace({arranged[index].session_leader, tree[index].group}, index);
    const bool first_leads_session = arranged[leader->second].session_leader == leader->second;
    if (tree[index].pid == tree[index].group && !first_leads_session) leader->second = index;
  }
  for (std::size_t index = 0; index < tree.size(); ++index)
    arranged[index].group_leader = leaders.at({arranged[index].session_leader, tree[index].group});
  return arranged;
}

}  // namespace

RankProcesses::RankProcesses(criu_bridge::Restorer& restorer, criu_bridge::MemberRecord record,
                             const Load& load)
    : record_(std::move(record)) {
  if (record_.processes.empty()) restore_tree(restorer, {Process{}}, load);
  for (const std::vector<Process>& tree : trees_in(record_.processes)) restore_tree(restorer, tree, load);
}

void RankProcesses::restore_tree(criu_bridge::Restorer& restorer, const std::vector<Process>& tree,
                                 const Load& load) {
  std::vector<ToRestore> arranged = arrange(tree);
  std::vector<std::pair<bool, bool>> leads;
  for (std::size_t index = 0; index < tree.size(); ++index) {
    leads.emplace_back(arranged[index].group_leader == index, arranged[index].session_leader == index);
    arranged[index].status = tree[index].status;
    if (!tree[index].status) load(tree[index].image, arranged[index]);
  }
  // A thread that was parked in a wait for one of the old pids must not find another child under it.
  std::set<pid_t> taken;
  for (const Process& process : record_.processes) {
    if (process.parent != 0) taken.insert(process.kernel_pid);
  }
  for (const criu_bridge::Renumbering::Pair& process : numbers_.processes) taken.insert(process.kernel);

  criu_bridge::RestoredTree restored = restorer.restore(std::move(arranged), std::move(taken));
  trees_.push_back(std::move(restored.first));
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const Process& process = tree[index];
    const auto [inside, outside] = restored.pids[index];
    numbers_.processes.push_back({process.pid, inside});
    if (leads[index].first) numbers_.groups.push_back({process.group, inside});
    if (leads[index].second) numbers_.sessions.push_back({process.session, inside});
    if (process.status) continue;
    sleepers_.push_back(outside);
    if (process.image == 0) leader_ = inside;
  }
}

void RankProcesses::wake(criu_bridge::Handover handover) {
  if (!record_.processes.empty()) {
    handover.numbers = numbers_;
    handover.leader = leader_;
    handover.mark = store::random_id();
    handover.former_environment = record_.launch;
  }
  for (const pid_t sleeper : sleepers_) criu_bridge::send_handover(sleeper, handover);
}

}  // namespace image
