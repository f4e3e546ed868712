#include "files/programs/children.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/log.hpp"
#include "files/hooks/caller.hpp"
#include "files/programs/executables.hpp"
#include "files/standard_streams.hpp"
#include "files/state.hpp"
#include "platform/processes.hpp"

namespace files {
namespace {

constexpr std::string_view kChildOf = "CKPTPMPI_CHILD_OF=";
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
// parser in every child program. An image's library may write it for a newer one.
std::string describe_parent(State& state) {
  std::string text(kChildOf);
  const auto add = [&](const auto& value) {
    const std::string field = fmt::format("{}", value);
    text += fmt::format("{}:{}", field.size(), field);
  };
  const PeriodLogs& logs = state.journal->logs();
  add(state.settings.dir);
  add(state.child_setup.library);
  for (const int number : {logs.rank(), state.rank_pid, static_cast<int>(state.settings.log_level)})
    add(number);
  add(logs.is_recording() && !logs.is_deleted() ? logs.period() + 1 : 0);
  add(static_cast<std::uint64_t>(state.settings.timeout / base::Seconds(0.001)));
  for (const std::optional<base::FileId>& stream : state.streams) {
    add(stream.value_or(base::FileId{}).device);
    add(stream.value_or(base::FileId{}).inode);
  }
  for (const std::string& pattern : state.settings.files_exclude) add(pattern);
  return text;
}

std::string take_field(std::string_view& text) {
  const std::size_t start = std::min(text.find(':'), text.size() - 1) + 1;
  const std::string_view field = text.substr(start, base::to_number(text));
  text.remove_prefix(start + field.size());
  return std::string(field);
}

// Null if children get nothing: before MPI_Init this process may be a wrapper, whose child is the rank.
const ChildSetup* for_children(State& state) {
  ChildSetup& known = state.child_setup;
  if (!state.journal || state.journal->logs().is_early() || known.library.empty()) return nullptr;
  state.has_started_children = true;
  const PeriodLogs& logs = state.journal->logs();
  if (known.period_count != period_count || !logs.is_recording() || logs.is_deleted()) {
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

std::string quoted(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) letter == '\'' ? word += "'\\''" : word += letter;
  return word + '\'';
}

// A shell or its parent has opened them, and has recorded what that did.
void watch_inherited_files(State& state) {
  follow_stdio(state);
  try {
    for (const int fd : platform::open_descriptors()) {
      const std::optional<base::Status> status = base::status_of(fd);
      if (!status) continue;
      const bool is_output = S_ISREG(status->st_mode) && (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
                             std::ranges::count(state.streams, base::id_of(*status)) == 0;
      set_label(fd, {Owner::Application, base::id_of(*status)}, is_output);
    }
  } catch (const base::Error& error) {
    state.journal->note(fmt::format("a program that the job ran could not be followed: {}", error.what()));
  }
}

}  // namespace

bool is_child_program() {
  static const bool is_child = value_in(environ, kChildOf).has_value();
  return is_child;
}

void start_in_child_program() {
  const process::ScopedWhere inside(process::Where::InsideMpi);
  std::string_view text = value_in(environ, kChildOf).value_or("");
  const auto number = [&] { return text.empty() ? 0 : base::to_number(take_field(text)); };
  mode = Mode::Off;
  if (!is_child_program() || text.empty()) return;
  base::Settings settings;
  settings.dir = take_field(text);
  const std::string library = text.empty() ? "" : take_field(text);
  const auto rank = static_cast<int>(number());
  const auto pid = static_cast<int>(number());
  settings.log_level = static_cast<base::LogLevel>(number());
  const std::uint64_t period = number();
  settings.timeout = base::Seconds(0.001) * static_cast<double>(number());
  decltype(State::streams) streams;
  for (std::optional<base::FileId>& stream : streams) {
    if (const base::FileId id{number(), number()}; id != base::FileId{}) stream = id;
  }
  while (!text.empty()) settings.files_exclude.push_back(take_field(text));
  base::set_log_level(settings.log_level);

  create_state(settings);
  mode = Mode::On;
  {
    const Locked state;
    state->child_setup.library = library;
    state->streams = streams;
    state->rank_pid = pid;
    state->is_descendant = true;
    open_journal(*state, period == 0 ? 0 : period - 1, rank);
    if (period == 0) state->journal->logs().stop();
    watch_inherited_files(*state);
  }
  start_streams_of_child(rank);
}

void use_installation(const std::string& tool) {
  if (!is_on()) return;
  const Locked state;
  state->child_setup = {.library = base::parent_of(base::parent_of(tool)) + "/lib/libckptpmpi-child.so"};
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

std::string with_child_variables(std::string command) {
  std::string exports;
  with_child_environment(environ, [&](char* const* wanted) {
    for (const std::string_view name : {kChildOf, kPreload}) {
      const std::optional<std::string_view> value = value_in(wanted, name);
      if (value && value != value_in(environ, name)) exports += fmt::format(" {}{}", name, quoted(*value));
    }
    return 0;
  });
  return exports.empty() ? command
                         : fmt::format("export{}; exec /bin/sh -c -- {} sh", exports, quoted(command));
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
  if (!why.empty())
    state->journal->note(
        fmt::format("the job ran {}, whose changes to files are unknown, since {}", path, why));
}

}  // namespace files
