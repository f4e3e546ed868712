#include "job/spawning.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/paths.hpp"
#include "base/words.hpp"
#include "job/place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace job {
namespace {

constexpr std::size_t kLongestInvitation = 64;

std::string spawn_dir(const std::string& dir) { return Place(dir).file("spawn"); }

}  // namespace

Invitation Invitation::issue(const std::string& dir, int first) {
  Invitation invitation(dir, store::random_id(), first);
  store::make_private_dir(spawn_dir(dir));
  store::replace_file(spawn_dir(dir) + "/invitation", fmt::format("{} {}", invitation.token_, first));
  return invitation;
}

std::optional<Invitation> Invitation::find(const std::string& dir) {
  const std::string text =
      store::read_afresh(spawn_dir(dir) + "/invitation", kLongestInvitation).value_or("");
  const std::vector<std::string_view> words = base::split(text, " ");
  if (words.size() != 2) return std::nullopt;
  return Invitation(dir, base::to_number(words[0]), static_cast<int>(base::to_number(words[1])));
}

std::string Invitation::file(const std::string& dir, std::string_view name) const {
  return fmt::format("{}/{:016x}.{}", spawn_dir(dir), token_, name);
}

int Invitation::count(const std::string& dir, std::string_view kind) const {
  const std::string start = base::name_of(file(dir, kind));
  return static_cast<int>(std::ranges::count_if(
      store::entries_of(spawn_dir(dir)), [&](const std::string& name) { return name.starts_with(start); }));
}

void Invitation::accept(int rank) const {
  store::create_private_file(file(dir_, fmt::format("accepts.{}", rank)));
}

bool Invitation::decide(int spawned) const {
  const bool is_admitted = spawned > 0 && count(dir_, "accepts") == spawned;
  store::remove_tree(spawn_dir(dir_) + "/invitation");
  store::replace_file(file(dir_, "verdict"), is_admitted ? "y" : "n");
  return is_admitted;
}

std::optional<bool> Invitation::is_admitted() const {
  const std::optional<std::string> verdict = store::read_afresh(file(dir_, "verdict"), kLongestInvitation);
  return verdict ? std::optional(verdict == "y") : std::nullopt;
}

void Invitation::note_exit(const std::string& dir, int rank) const {
  store::make_private_dir(spawn_dir(dir));
  store::create_private_file(file(dir, fmt::format("exits.{}", rank)));
}

int Invitation::exits(const std::string& dir) const { return count(dir, "exits"); }

void forget_spawns(const std::string& dir) { store::remove_tree(spawn_dir(dir)); }

}  // namespace job
