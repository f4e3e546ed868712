#include "base/temporary_dirs.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

namespace base {
namespace {

namespace fs = std::filesystem;

// Where two name the same directory, the first decides what follows it.
constexpr auto kTemporaryVariables = std::to_array<std::string_view>(
    {"TMPDIR", "TMP", "TEMP", "TEMPDIR", "SLURM_TMPDIR", "SQLITE_TMPDIR", "GFORTRAN_TMPDIR", "FORT_TMPDIR",
     "PBS_JOBFS", "LSF_TMPDIR", "LSB_JOB_TMPDIR", "__LSF_JOB_TMPDIR__", "SNIC_TMP", "LOCAL_SCRATCH",
     "LSCRATCH", "L_SCRATCH_JOB", "LOCALSCRATCH", "_CONDOR_SCRATCH_DIR"});

std::vector<std::string> spellings_of(const std::vector<std::string>& entries, std::string_view variable) {
  std::vector<std::string> spellings;
  for (const std::string& entry : entries) {
    if (entry.substr(0, entry.find('=')) == variable) spellings.push_back(directory_in(entry));
  }
  return spellings;
}

bool is_present(const fs::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0;
}

std::vector<fs::path> names_in(const std::string& directory) {
  std::vector<fs::path> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error))
    names.push_back(entry->path().filename());
  return names;
}

std::string real_directory(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.string();
}

void add_moves(std::vector<PathMapping>& map, const PathMapping& move,
               const std::vector<std::string>& lasting) {
  const fs::path from = move.from;
  const fs::path to = move.to;
  const auto lasts = [&](const fs::path& path) {
    const std::string place = real_directory(path) + '/';
    return std::ranges::any_of(
        lasting, [&](const std::string& dir) { return (real_directory(dir) + '/').starts_with(place); });
  };
  if (is_common_dir(from) || lasts(from)) {
    if (is_common_dir(to)) return;
    // What the script has put into the new directory, it had put into the old one.
    for (const fs::path& name : names_in(to)) {
      if (!lasts(from / name)) map.push_back({from / name, to / name});
    }
    return;
  }
  map.push_back(move);
  for (const fs::path& name : names_in(from)) {
    if (!is_present(to / name)) map.push_back({from / name, from / name});
  }
}

// mktemp's names are "tmp." and ten letters or digits.
std::string_view random_dir_in(std::string_view text) {
  constexpr std::string_view kMark = "/tmp.";
  constexpr std::size_t kLetters = 10;
  const std::size_t mark = text.rfind(kMark);
  if (mark == text.npos) return {};
  const std::string_view rest = text.substr(mark + kMark.size());
  const auto end = std::ranges::find_if_not(rest, [](unsigned char letter) { return std::isalnum(letter); });
  if (end - rest.begin() != kLetters) return {};
  const std::size_t start = text.find('/', text.find_last_of("=:,", mark) + 1);
  return text.substr(start, mark + kMark.size() + kLetters - start);
}

}  // namespace

std::vector<std::string> random_dirs(const char* const* environment) {
  std::vector<std::string> entries;
  for (; *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::string variable(entry.substr(0, entry.find('=')));
    const std::string_view directory = random_dir_in(entry);
    if (!directory.empty() && !names_temporary_dir(variable) && !variable.ends_with("PWD"))
      entries.push_back(variable + '=' + std::string(directory));
  }
  return entries;
}

std::optional<PathMapping> random_successor(std::string_view before, std::string_view now) {
  const std::string_view from = random_dir_in(before);
  const std::string_view to = random_dir_in(now);
  if (from.empty() || to.empty() || from == to) return std::nullopt;
  const auto around = [](std::string_view text, std::string_view part) {
    const auto start = static_cast<std::size_t>(part.data() - text.data());
    return std::pair(text.substr(0, start), text.substr(start + part.size()));
  };
  if (around(before, from) != around(now, to)) return std::nullopt;
  return PathMapping{std::string(from), std::string(to)};
}

bool names_temporary_dir(std::string_view variable) {
  return std::ranges::count(kTemporaryVariables, variable) != 0;
}

std::string directory_in(const std::string& entry) { return entry.substr(entry.find('=') + 1); }

std::vector<std::string> temporary_dirs(const char* const* environment) {
  std::vector<std::string> entries;
  for (; *environment != nullptr; ++environment) {
    std::string entry = *environment;
    const std::string variable = entry.substr(0, entry.find('='));
    while (entry.ends_with('/')) entry.pop_back();
    if (!names_temporary_dir(variable) || !directory_in(entry).starts_with('/')) continue;
    entries.push_back(entry);
    const std::string real = real_directory(directory_in(entry));
    if (real != directory_in(entry)) entries.push_back(variable + '=' + real);
  }
  return entries;
}

bool is_common_dir(const std::string& directory) {
  return directory == "/tmp" || directory == "/var/tmp" || directory == "/dev/shm";
}

std::vector<PathMapping> temporary_successors(const std::vector<std::string>& before,
                                              const std::vector<std::string>& now) {
  std::vector<std::string> fallback = spellings_of(now, "TMPDIR");
  if (fallback.empty()) fallback = {"/tmp"};
  std::vector<PathMapping> moves;
  for (const std::string_view variable : kTemporaryVariables) {
    std::vector<std::string> from = spellings_of(before, variable);
    if (from.empty() && variable == "TMPDIR") from = {"/tmp"};
    std::vector<std::string> to = spellings_of(now, variable);
    if (to.empty()) to = fallback;
    for (const std::string& old : from) {
      // A name that is the same now may be a link that leads elsewhere.
      const std::string& next = old == from.front() && old == to.front() ? old : to.back();
      if (std::ranges::count(moves, old, &PathMapping::from) == 0) moves.push_back({old, next});
    }
  }
  std::erase_if(moves, [](const PathMapping& move) { return move.from == move.to; });
  return moves;
}

std::vector<PathMapping> temporary_map(const std::vector<std::string>& before,
                                       const std::vector<std::string>& now,
                                       const std::vector<std::string>& lasting) {
  std::vector<PathMapping> map;
  for (const PathMapping& move : temporary_successors(before, now)) add_moves(map, move, lasting);
  return map;
}

}  // namespace base
