#include "shepherd/placement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "files/needs/needs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

using files::SharedUse;

struct Shareable {
  std::string what;
  SharedUse use = SharedUse::Reads;
};
using Shareables = std::map<std::string, Shareable>;  // by object

Shareables shareables_in(const criu_bridge::Fields& sharing) {
  const std::vector<std::string> objects = sharing.all("object");
  const std::vector<std::string> whats = sharing.all("what");
  const std::vector<std::uint64_t> uses = sharing.numbers("use");
  Shareables all;
  for (std::size_t i = 0; i < objects.size(); ++i)
    all[objects[i]] = {whats.at(i), static_cast<SharedUse>(uses.at(i))};
  return all;
}

// The lists of the ranks that were on one host.
class SharingBoard {
 public:
  SharingBoard(const Resumption& resumption, const criu_bridge::Fields& own)
      : place_(fmt::format("{}/sharing-{}-{:x}", resumption.room, resumption.manifest.id,
                           store::checksum(own.text("host")))) {
    store::make_private_dir(place_);
    const std::string draft = fmt::format("{}.{}", place_, resumption.rank);
    store::write_to(store::create_private_file(draft).get(), std::as_bytes(std::span(own.bytes())), draft);
    if (::rename(draft.c_str(), path_of(resumption.rank).c_str()) != 0)
      base::fail_errno("cannot rename {}", draft);
    for (const std::string& name : store::entries_of(place_)) ranks_.insert(std::stoi(name));
  }

  const std::set<int>& ranks() const { return ranks_; }

  Shareables list_of(int rank) const {
    return shareables_in(
        criu_bridge::Fields(store::read_whole(path_of(rank), criu_bridge::kLargestMessage).value_or("")));
  }

  std::vector<int> sharers_of(const std::string& object) const {
    std::vector<int> sharers;
    std::ranges::copy_if(ranks_, std::back_inserter(sharers),
                         [&](int rank) { return list_of(rank).contains(object); });
    return sharers;
  }

 private:
  std::string path_of(int rank) const { return fmt::format("{}/{}", place_, rank); }

  std::string place_;
  std::set<int> ranks_;
};

}  // namespace

bool is_parted_from_old_host(Team& team, const base::Records& records) {
  const auto record = records.find(files::kSharingRecord);
  const criu_bridge::Fields sharing(record != records.end() ? record->second : "");
  const std::string from =
      sharing.has("host") ? fmt::format("{:x}>", store::checksum(sharing.text("host"))) : "";
  const std::set<std::string> moves =
      team.pool(from.empty() ? "" : fmt::format("{}{:x}", from, team.meeting().hosts().at(team.rank())));
  return !from.empty() &&
         std::ranges::count_if(moves, [&](const std::string& move) { return move.starts_with(from); }) > 1;
}

void require_placement(const Resumption& resumption, const criu_bridge::Fields& sharing) {
  if (!resumption.may_be_parted || !sharing.has("host")) return;
  const SharingBoard board(resumption, sharing);
  const Shareables own = shareables_in(sharing);
  const auto host_of = [&](int rank) { return resumption.hosts[static_cast<std::size_t>(rank)]; };
  for (const int rank : board.ranks()) {
    if (host_of(rank) == host_of(resumption.rank)) continue;
    for (const auto& [object, theirs] : board.list_of(rank)) {
      const auto ours = own.find(object);
      const SharedUse use = ours != own.end() ? std::max(ours->second.use, theirs.use) : SharedUse::Reads;
      if (use == SharedUse::Reads || (use == SharedUse::Writes && resumption.settings.accept.files)) continue;
      base::fail(
          "ranks {} share {}, and this launch puts them on different hosts. Launch the job with the ranks "
          "that were "
          "on {} together on one host{}",
          fmt::join(board.sharers_of(object), ", "), theirs.what, sharing.text("host"),
          use == SharedUse::Binds ? ""
                                  : ", or set CKPT_ACCEPT=files if they need not see each other's writes");
    }
  }
}

}  // namespace shepherd
