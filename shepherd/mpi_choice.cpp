#include "shepherd/mpi_choice.hpp"

#include <unistd.h>

#include <algorithm>

#include "backend/family/families.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "base/paths.hpp"
#include "base/scope_exit.hpp"
#include "base/values.hpp"
#include "criu_bridge/mpi_record.hpp"
#include "job/moves.hpp"
#include "job/place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "streams/relatives.hpp"

namespace shepherd {
namespace {

// A guest library has these, with room behind them, in place of its MPI's name and directory: see
// cmake/Library.cmake.
constexpr std::string_view kSomeName = "libckptpmpi-some-mpi-";
constexpr std::string_view kSomeDirectory = "/ckptpmpi-some-directory/";
constexpr std::size_t kLargestGuest = std::size_t{64} << 20;

// Of a file such as libmpi.so.40.30.4. Null if its name tells none.
const family::Facts* family_of_file(const std::string& path) {
  const std::string name = base::name_of(job::real_path(path)) + '.';
  const auto found = std::ranges::find_if(family::kAll, [&](const family::Facts* facts) {
    return facts->sonames.any_of(
        [&](std::string_view soname) { return name.starts_with(std::string(soname) + '.'); });
  });
  return found != family::kAll.end() ? *found : nullptr;
}

// An MPI's launcher works with the library that was installed with it.
std::vector<std::string> places_to_look() {
  std::vector<std::string> places;
  for (const streams::Relative& ancestor : streams::Relative::self().ancestors()) {
    if (!streams::is_launcher(ancestor) && !family::lists(&family::Facts::daemons, ancestor.name())) continue;
    const std::string prefix = base::parent_of(base::parent_of(base::link_target(ancestor.file("exe"))));
    for (const char* below : {"lib", "lib64", "lib/release", "lib/" CKPT_LIBRARY_ARCHITECTURE})
      places.push_back(base::joined_path(prefix, below));
    break;
  }
  for (const std::string_view place : base::split_list(base::variable("LD_LIBRARY_PATH"), ":"))
    places.emplace_back(place);
  return places;
}

// Empty if this launch has none.
std::string find_library(const family::Facts& facts) {
  for (const char* variable : {criu_bridge::kChosenMpi, criu_bridge::kLinkedMpi}) {
    const std::string named(base::variable(variable));
    if (!named.empty() && family_of_file(named) == &facts) return job::real_path(named);
  }
  std::string found;
  for (const std::string& place : places_to_look()) {
    const auto is_there = [&](std::string_view soname) {
      return store::exists(found = base::joined_path(place, soname));
    };
    if (facts.sonames.any_of(is_there)) return job::real_path(found);
  }
  return {};
}

const family::Facts& family_to_use(const std::string& last_family, const criu_bridge::MpiRecord& record) {
  const family::Facts* const last = family::named(last_family);
  if (last == nullptr)
    base::fail("it ran under {}, which only a later release of ckptpmpi knows", last_family);
  if (const std::string chosen(base::variable(criu_bridge::kChosenMpi)); !chosen.empty()) {
    const family::Facts* const facts = store::exists(chosen) ? family_of_file(chosen) : nullptr;
    if (facts == nullptr)
      base::fail("--mpi must name an MPI's library, such as its lib/libmpi.so, and not {}", chosen);
    if (family::is_standard(*facts) == family::is_standard(*last)) return *facts;
    base::fail(
        "a job can resume under {} only if it {} built for the standard ABI. Give --mpi another library",
        chosen, family::is_standard(*facts) ? "was" : "was not");
  }
  const std::string launcher = criu_bridge::family_of_launcher();
  const bool has_changed = !launcher.empty() && launcher != record.launcher && !family::is_standard(*last);
  return has_changed ? *family::named(launcher) : *last;
}

void make_link(const std::string& target, const std::string& path) {
  if (::symlink(target.c_str(), path.c_str()) != 0 && errno != EEXIST)
    base::fail_errno("cannot create {}", path);
}

void fill_in(std::string& bytes, std::string_view placeholder, const std::string& text) {
  const std::size_t start = bytes.find(placeholder);
  if (start == std::string::npos || text.size() > bytes.find('\0', start) - start)
    base::fail("the guest library has no room for {}. Install ckptpmpi again", text);
  bytes.replace(start, text.size() + 1, text.c_str(), text.size() + 1);
}

// A copy of the family's guest library that needs this very MPI, in a prefix of its own.
void make_guest(criu_bridge::Handover& handover, const family::Facts& facts, const std::string& library) {
  const std::string installation = base::parent_of(base::parent_of(handover.tool));
  const std::string original = fmt::format("{}/lib/ckptpmpi/guest-{}.so", installation, facts.name);
  std::string bytes = store::read_whole(original, kLargestGuest).value_or("");
  if (bytes.empty()) {
    base::fail(
        "to run under {} the job needs {}. Install the whole archive, or build with "
        "-DCKPT_MPI_INCLUDE_{}=DIR",
        facts.title, original, facts.name);
  }
  fill_in(bytes, kSomeName, base::name_of(library));
  fill_in(bytes, kSomeDirectory, base::parent_of(library));

  const std::string prefix =
      job::Place(handover.dir).file(fmt::format("guests/{:016x}", store::checksum(handover.tool + bytes)));
  handover.guest = prefix + "/lib/libckptpmpi-guest.so";
  handover.tool_beside_guest = prefix + "/bin/ckptpmpi";
  if (store::exists(handover.tool_beside_guest)) return;
  for (const char* part : {"/lib", "/bin"}) store::make_private_dir(prefix + part);
  // Other ranks do the same, and may have opened theirs by now.
  const std::string draft = fmt::format("{}.{:x}", handover.guest, store::random_id());
  store::replace_file(draft, bytes);
  const base::ScopeExit remove([&] { ::unlink(draft.c_str()); });
  if (::link(draft.c_str(), handover.guest.c_str()) != 0 && errno != EEXIST &&
      ::rename(draft.c_str(), handover.guest.c_str()) != 0)
    base::fail_errno("cannot create {}", handover.guest);
  make_link(handover.tool, handover.tool_beside_guest);
}

}  // namespace

void choose_mpi(criu_bridge::Handover& handover, const std::string& last_family,
                const base::Records& records) {
  handover.guest = handover.tool_beside_guest = "";
  handover.mpi = last_family;
  if (last_family == criu_bridge::kNoMpi) return;
  const auto stored = records.find(criu_bridge::kMpiRecord);
  // Release 0.1.0 has not said which family is its own.
  const bool knows_home = stored != records.end();
  const criu_bridge::MpiRecord record =
      knows_home ? criu_bridge::decode_mpi_record(stored->second) : criu_bridge::MpiRecord{};
  const family::Facts& facts = family_to_use(last_family, record);
  handover.mpi = facts.name;
  if (!family::is_standard(facts) && record.home == facts.name) {
    const std::string chosen(base::variable(criu_bridge::kChosenMpi));
    if (chosen.empty() || job::real_path(chosen) == record.library) return;
    base::fail("within its own family a job keeps the library that it started with, {}. Leave --mpi out",
               record.library);
  }
  const std::string library = find_library(facts);
  if (family::is_standard(facts)) {
    if (library != record.library) handover.guest = library;
  } else if (!library.empty()) {
    make_guest(handover, facts, library);
  } else if (knows_home || facts.name != last_family) {
    base::fail(
        "it is to run under {}, whose library is neither beside the launcher nor in LD_LIBRARY_PATH. Launch "
        "'ckptpmpi restart DIR --mpi LIBRARY', or use the launcher of the program's own MPI",
        facts.title);
  }
  if (knows_home && !handover.guest.empty() && base::launch_place().rank == 0)
    base::info("the job goes on under {}", library);
}

}  // namespace shepherd
