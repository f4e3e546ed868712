#include "files/programs/children.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/log.hpp"
#include "base/variables.hpp"
#include "criu_bridge/kin.hpp"
#include "files/hooks/caller.hpp"
#include "files/hooks/socket_hooks.hpp"
#include "files/programs/executables.hpp"
#include "files/standard_streams.hpp"
#include "files/state.hpp"
#include "platform/processes.hpp"
#include "process/threads/pids.hpp"

namespace files {
namespace {

constexpr std::string_view kChildOf = "CKPTPMPI_CHILD_OF=";
constexpr std::size_t kLongestRedirects = 32 << 10;  // no program starts with a variable of 128 KiB
constexpr std::string_view kPreload = "LD_PRELOAD=";

// The first entry for a variable, without its name.
std::optional<std::string_view> value_in(char* const* environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (const std::string_view entry = *environment; entry.starts_with(name))
      return entry.substr(name.size());
  }
  return std::nullopt;
}

// The variable is a row of fields, each as LENGTH:TEXT, since the shared encodings need zero bytes or a JSON
// parser in every child program. An image's library may write it for a newer one, so the places stay.
enum Field : std::size_t {
  kMark,
  kLibrary,
  kHead,
  kSignals,
  kRank,
  kRoot,
  kDir,
  kLaunchDir,
  kLogLevel,
  kPeriod,  // one more than it is; 0 if nothing is recorded
  kTimeout,
  kFilesLimit,
  kNumbers,
  kRedirects,
  kStreams,  // the device and the inode of each of the three
  kExclusions = kStreams + 6,
};

std::string describe_parent(State& state) {
  std::string text(kChildOf);
  const auto add = [&](const auto& value) {
    const std::string field = fmt::format("{}", value);
    text += fmt::format("{}:{}", field.size(), field);
  };
  const PeriodLogs& logs = state.journal->logs();
  add(criu_bridge::mark_as_text(state.kinship.mark));
  add(state.child_setup.library);
  add(static_cast<int>(state.kinship.head));
  add(state.kinship.signals);
  add(logs.rank());
  add(state.rank_pid);
  add(state.settings.dir);
  add(state.usage.launch_dir());
  add(static_cast<int>(state.settings.log_level));
  add(logs.is_recording() && !logs.is_deleted() ? logs.period() + 1 : 0);
  add(static_cast<std::uint64_t>(state.settings.timeout / base::Seconds(0.001)));
  add(state.settings.files_limit);
  add(process::renumbering() != nullptr ? process::renumbering()->encode() : "");
  const std::string redirects = state.objects.redirects.encode();
  add(redirects.size() <= kLongestRedirects ? redirects : "");
  for (const std::optional<base::FileId>& stream : state.streams) {
    add(stream.value_or(base::FileId{}).device);
    add(stream.value_or(base::FileId{}).inode);
  }
  for (const std::string& pattern : state.settings.files_exclude) add(pattern);
  return text;
}

std::string_view take_field(std::string_view& text) {
  const std::size_t start = std::min(text.find(':'), text.size() - 1) + 1;
  const std::string_view field = text.substr(start, base::to_number(text));
  text.remove_prefix(start + field.size());
  return field;
}

// Null if children get nothing: before MPI_Init this process may be a wrapper, whose child is the rank.
const ChildSetup* for_children(State& state) {
  ChildSetup& known = state.child_setup;
  if (!state.journal || state.journal->logs().is_early() || known.library.empty()) return nullptr;
  state.has_started_children = true;
  const PeriodLogs& logs = state.journal->logs();
  if (known.period_count != period_count || known.variable.empty() || !logs.is_recording() ||
      logs.is_deleted()) {
    known.variable = describe_parent(state);
    known.period_count = period_count;
  }
  return &known;
}

// The loader cannot be told of a path with one of its separators in it.
bool can_preload(const std::string& library) {
  return library.find_first_of(" :") == std::string::npos && ::access(library.c_str(), R_OK) == 0;
}

// Writes the value of LD_PRELOAD to `out`. Ours takes the place of libckptpmpi.so, or else comes last, as it
// would if it were linked.
char* write_preloads(std::string_view before, const std::string& library, char* out) {
  bool has_ours = !can_preload(library);
  const char* const start = out;
  const auto add = [&](std::string_view name) {
    if (out != start) *out++ = ':';
    out = std::ranges::copy(name, out).out;
  };
  while (!before.empty()) {
    const std::string_view name = before.substr(0, before.find_first_of(" :"));
    before.remove_prefix(std::min(before.size(), name.size() + 1));
    if (!name.substr(name.rfind('/') + 1).starts_with("libckptpmpi")) {
      if (!name.empty()) add(name);
    } else if (!std::exchange(has_ours, true)) {
      add(library);
    }
  }
  if (!has_ours) add(library);
  return out;
}

void note_unknown_changes(State& state, std::string_view what, std::string_view why) {
  state.journal->note(fmt::format("the job ran {}, whose changes to files are unknown, since {}", what, why));
}

// A shell or its parent has opened them, and has recorded what that did.
void watch_inherited_files(State& state) {
  follow_stdio(state);
  try {
    for (const int fd : platform::open_descriptors()) {
      const std::optional<base::Status> status = base::status_of(fd);
      if (!status || ::fcntl(fd, F_GETFD) != 0) continue;  // what closes on exec has not come through one
      const bool is_output = S_ISREG(status->st_mode) && (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
                             std::ranges::count(state.streams, base::id_of(*status)) == 0;
      set_label(fd, {Owner::Application, base::id_of(*status)}, is_output);
    }
  } catch (const base::Error& error) {
    state.journal->note(fmt::format("a program that the job ran could not be followed: {}", error.what()));
  }
}

}  // namespace

std::optional<Inheritance> Inheritance::take(std::string_view library) {
  Inheritance found;
  for (std::string_view text = value_in(environ, kChildOf).value_or(""); !text.empty();)
    found.fields_.push_back(take_field(text));
  const std::vector<std::string_view>& fields = found.fields_;
  if (fields.size() < kExclusions || base::name_of(fields[kLibrary]) != library) return std::nullopt;
  found.mark_ = const_cast<char*>(fields[kMark].data());
  found.kinship_ = {base::to_number(fields[kMark], 16),
                    static_cast<Kinship::Head>(base::to_number(fields[kHead])),
                    base::to_number(fields[kSignals]), static_cast<int>(base::to_number(fields[kRank])),
                    static_cast<int>(base::to_number(fields[kRoot]))};
  base::remove_variable(criu_bridge::kMemberVariable);
  return found;
}

void Inheritance::start() const {
  const process::ScopedWhere inside(process::Where::InsideMpi);
  const auto number = [&](std::size_t field) { return base::to_number(fields_[field]); };
  if (!fields_[kNumbers].empty()) process::renumber(criu_bridge::Renumbering::decode(fields_[kNumbers]));
  base::Settings settings;
  settings.dir = fields_[kDir];
  settings.log_level = static_cast<base::LogLevel>(number(kLogLevel));
  settings.timeout = base::Seconds(0.001) * static_cast<double>(number(kTimeout));
  settings.files_limit = number(kFilesLimit);
  settings.files_exclude.assign(fields_.begin() + kExclusions, fields_.end());
  base::set_log_level(settings.log_level);

  create_state(settings);
  mode = Mode::On;
  {
    const Locked state;
    state->child_setup.library = fields_[kLibrary];
    for (std::size_t stream = 0; stream < state->streams.size(); ++stream) {
      const base::FileId id{number(kStreams + 2 * stream), number(kStreams + 2 * stream + 1)};
      if (id != base::FileId{}) state->streams.at(stream) = id;
    }
    state->kinship = kinship_;
    state->rank_pid = kinship_.root;
    state->is_descendant = true;
    state->usage.start_afresh(std::string(fields_[kLaunchDir]));
    use_redirects(*state, Redirects::decode(fields_[kRedirects]));
    open_journal(*state, std::max<std::uint64_t>(number(kPeriod), 1) - 1, kinship_.rank);
    if (number(kPeriod) == 0) state->journal->logs().stop();
    watch_inherited_files(*state);
  }
  start_streams_of_child(kinship_.rank);
}

Kinship kinship() {
  const Locked state;
  return state->kinship;
}

void set_kinship(const Kinship& kinship) {
  const Locked state;
  state->kinship = kinship;
  state->rank_pid = kinship.root;
  state->child_setup.variable.clear();
}

void use_installation(const std::string& tool, std::string_view library) {
  if (!is_on()) return;
  const Locked state;
  const std::string& before = state->child_setup.library;
  const std::string name = !library.empty() ? std::string(library)
                           : before.empty() ? std::string(kChildLibrary)
                                            : base::name_of(before);
  state->child_setup = {.library = fmt::format("{}/lib/{}", base::parent_of(base::parent_of(tool)), name)};
}

std::size_t room_for_child_environment(char* const* environment) {
  if (!is_application()) return 0;
  const Locked state;
  const ChildSetup* known = for_children(*state);
  if (known == nullptr) return 0;
  constexpr std::size_t kSpare = 128;  // for the ends, and for a period that has more digits by then
  std::size_t size = kSpare + known->variable.size() + known->library.size() +
                     value_in(environment, kPreload).value_or("").size();
  for (; environment != nullptr && *environment != nullptr; ++environment) size += sizeof(char*);
  return size;
}

char* const* make_child_environment(char* const* environment, std::span<char> room) {
  const Locked state;
  const ChildSetup& known = state->child_setup;
  auto** const table = reinterpret_cast<char**>(room.data());
  char** next = table;
  for (char* const* entry = environment; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with(kChildOf) && !text.starts_with(kPreload)) *next++ = *entry;
  }
  char* text = reinterpret_cast<char*>(next + 3);
  *next++ = text;
  text = std::ranges::copy(known.variable, text).out;
  *text++ = '\0';
  *next++ = text;
  text = std::ranges::copy(kPreload, text).out;
  *write_preloads(value_in(environment, kPreload).value_or(""), known.library, text) = '\0';
  *next = nullptr;
  return table;
}

void check_program(const char* name, Lookup lookup) {
  if (name == nullptr || !is_application()) return;
  const Locked state;
  const ChildSetup* known = for_children(*state);
  if (known == nullptr) return;
  const std::string path = lookup == Lookup::InPath ? find_in_path(name, value_in(environ, "PATH=")) : name;
  if (::access(path.c_str(), X_OK) != 0) return;
  const std::string why = can_preload(known->library) ? why_no_preload(path)
                                                      : fmt::format("{} cannot be preloaded", known->library);
  if (!why.empty()) note_unknown_changes(*state, path, why);
}

void note_unfollowed_program(std::string_view what, std::string_view why) {
  if (!is_on()) return;
  const Locked state;
  if (state->journal) note_unknown_changes(*state, what, why);
}

}  // namespace files
