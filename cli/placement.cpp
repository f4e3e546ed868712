#include "cli/placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/host.hpp"
#include "process/files/needs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace cli {
namespace {

using process::files::SharedUse;

struct Shareable {
  std::string object;
  std::uint64_t born = 0;
  std::string place;
  std::string what;
  SharedUse use = SharedUse::Reads;
};

std::vector<Shareable> shareables_in(const criu_bridge::Fields& sharing) {
  const std::vector<std::string> objects = sharing.all("object");
  const std::vector<std::uint64_t> births = sharing.numbers("born");
  const std::vector<std::string> places = sharing.all("place");
  const std::vector<std::string> whats = sharing.all("what");
  const std::vector<std::uint64_t> uses = sharing.numbers("use");
  std::vector<Shareable> all;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    all.push_back({objects[i], births.at(i), places.at(i), whats.at(i), static_cast<SharedUse>(uses.at(i))});
  }
  return all;
}

class Placement {
 public:
  Placement(const Resumption& resumption, const criu_bridge::Fields& sharing)
      : resumption_(resumption),
        board_(fmt::format("{}/sharing-{}", resumption.room, resumption.manifest.id)),
        old_host_(sharing.text("host")),
        own_(shareables_in(sharing)) {
    store::make_private_dir(board_);
    const std::string list = list_of(resumption.rank);
    store::write_to(store::create_private_file(list).get(), std::as_bytes(std::span(sharing.bytes())), list);
    before_ = sign_in(fmt::format("before-{:x}", store::checksum(old_host_)), "");
    now_ = sign_in(fmt::format("now-{:x}", host_of(resumption.rank)), old_host_);
  }

  void require_not_parted() const {
    for (const auto& [rank, unused] : before_) {
      if (host_of(rank) == host_of(resumption_.rank)) continue;
      for (const Shareable& theirs : shareables_of(rank)) {
        const auto ours = std::ranges::find(own_, theirs.object, &Shareable::object);
        if (ours != own_.end() && matters(*ours, theirs)) refuse_parting(*ours);
      }
    }
  }

  void require_not_joined() const {
    for (const auto& [rank, their_host] : now_) {
      if (their_host == store::checksum(old_host_)) continue;
      for (const Shareable& theirs : shareables_of(rank)) {
        const auto ours = std::ranges::find(own_, theirs.place, &Shareable::place);
        if (theirs.place.empty() || ours == own_.end() || !matters(*ours, theirs)) continue;
        // Containers on one machine may have different names and one disk.
        if (ours->object == theirs.object && ours->born == theirs.born && ours->born != 0) continue;
        base::fail(
            "ranks {} and {} were on different hosts, where each had its own {}, and on {} they would share "
            "one. "
            "Launch the job with these ranks on different hosts",
            std::min(rank, resumption_.rank), std::max(rank, resumption_.rank), ours->place,
            base::host_name());
      }
    }
  }

 private:
  using Signatures = std::map<int, std::uint64_t>;  // by rank, the checksum of what it signed with

  std::uint64_t host_of(int rank) const { return resumption_.hosts[static_cast<std::size_t>(rank)]; }
  std::string list_of(int rank) const { return fmt::format("{}/{}", board_, rank); }

  std::vector<Shareable> shareables_of(int rank) const {
    return shareables_in(
        criu_bridge::Fields(store::read_whole(list_of(rank), criu_bridge::kLargestMessage).value_or("")));
  }

  Signatures sign_in(const std::string& sheet, const std::string& text) const {
    const std::string place = board_ + "/" + sheet;
    store::make_private_dir(place);
    store::create_private_file(fmt::format("{}/{}-{}", place, resumption_.rank, store::checksum(text)));
    Signatures signatures;
    for (const std::string& name : store::entries_of(place)) {
      signatures.emplace(std::stoi(name), std::stoull(name.substr(name.find('-') + 1)));
    }
    return signatures;
  }

  bool matters(const Shareable& one, const Shareable& other) const {
    const SharedUse use = std::max(one.use, other.use);
    return use == SharedUse::Binds || (use == SharedUse::Writes && !resumption_.settings.accept.files);
  }

  [[noreturn]] void refuse_parting(const Shareable& ours) const {
    std::vector<int> sharers;
    for (const auto& [rank, unused] : before_) {
      if (std::ranges::count(shareables_of(rank), ours.object, &Shareable::object) != 0)
        sharers.push_back(rank);
    }
    base::fail(
        "ranks {} share {}, and this launch puts them on different hosts. Launch the job with the ranks that "
        "were "
        "on {} together on one host{}",
        fmt::join(sharers, ", "), ours.what, old_host_,
        ours.use == SharedUse::Binds ? ""
                                     : ", or set CKPT_ACCEPT=files if they need not see each other's writes");
  }

  const Resumption& resumption_;
  std::string board_;
  std::string old_host_;
  std::vector<Shareable> own_;
  Signatures before_;
  Signatures now_;
};

}  // namespace

void require_placement(const Resumption& resumption, const criu_bridge::Fields& sharing) {
  if (!sharing.has("host")) return;
  const Placement placement(resumption, sharing);
  placement.require_not_parted();
  placement.require_not_joined();
}

}  // namespace cli
