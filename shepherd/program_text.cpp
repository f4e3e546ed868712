#include "shepherd/program_text.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/values.hpp"
#include "platform/elf_file.hpp"
#include "shepherd/java_classes.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

constexpr std::size_t kLargestCodeSearched = std::size_t{512} << 20;
constexpr std::size_t kLargestOtherFileSearched = std::size_t{1} << 20;
constexpr int kMostPieces = 3;
constexpr std::size_t kShortestPiece = 2;
constexpr std::size_t kShortestPrefix = 3;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}
bool is_quote(char letter) { return letter == '"' || letter == '\''; }

// Calls `visit` with each longest run of such letters, and the text before and after it.
template <class Visit>
void for_each_word(std::string_view text, const Visit& visit) {
  for (std::size_t start = 0; start < text.size(); ++start) {
    std::size_t end = start;
    while (end < text.size() && is_name_letter(text[end])) ++end;
    if (end > start) visit(text.substr(0, start), text.substr(start, end - start), text.substr(end));
    start = end;
  }
}

bool has_ending(std::string_view path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return path.ends_with(ending); });
}

bool is_script_name(std::string_view path) {
  return has_ending(path, {".py", ".R", ".r", ".pl", ".pm", ".java", ".rb", ".jl", ".tcl"});
}

bool is_system_program(std::string_view path) {
  return path.starts_with("/usr/bin/") || path.starts_with("/bin/");
}

bool is_interpreter(const std::string& program) {
  const std::string name = std::filesystem::path(program).filename();
  return name == "R" ||
         std::ranges::any_of(std::array{"python", "pypy", "java", "perl", "ruby", "julia", "tclsh"},
                             [&](const char* start) { return name.starts_with(start); });
}

// Python opens only DIR/__pycache__/NAME.TAG.pyc, where strings cannot be told from identifiers.
std::string source_of(const std::filesystem::path& path) {
  if (path.parent_path().filename() != "__pycache__") return path;
  return path.parent_path().parent_path() / path.stem().stem().concat(".py");
}

}  // namespace

ProgramText::ProgramText(const criu_bridge::VariableRecord& record, const std::vector<base::PathMapping>& map)
    : directory_(record.directory), map_(map), has_script_(is_interpreter(record.program)) {
  if (!has_script_) add_file(record.program, Role::Program);
  for (const std::string& path : record.sources) add_file(source_of(path), Role::Source);
  for (const std::string& word : record.arguments) add_command_word(word, Role::Argument);
  for (const std::string& word : record.child_words) add_command_word(word, Role::Child);
}

// It may be a whole command or script, and may name files, as --file=a.R and a class path do.
void ProgramText::add_command_word(std::string_view word, Role role) {
  if (has_script_ || role == Role::Child) {
    add_script(word);
    if (std::ranges::all_of(word, is_name_letter)) add_string(word);
  }
  add_file(word, role);
  for (const std::string_view part : base::split_list(word, " \t\n=:;&|()<>'\"")) {
    add_file(part, role);
    if (role != Role::Child || part.find('/') != part.npos) continue;
    for (const std::string_view directory : base::split_list(base::variable("PATH"), ":"))
      add_file(fmt::format("{}/{}", directory, part), role);
  }
}

void ProgramText::add_file(std::string_view path, Role role) {
  const std::string place = base::map_path(map_, (std::filesystem::path(directory_) / path).string());
  if ((role == Role::Child && is_system_program(place)) || !files_seen_.insert(place).second) return;
  try {
    std::error_code error;
    if (!std::filesystem::is_regular_file(place, error)) return;
    const bool is_code = role == Role::Program || has_ending(place, {".jar", ".class"}) ||
                         is_script_name(place) || (role == Role::Child && ::access(place.c_str(), X_OK) == 0);
    const std::string bytes =
        store::read_whole(place, is_code ? kLargestCodeSearched : kLargestOtherFileSearched).value_or("");
    if (platform::is_elf(bytes)) {
      if (is_code) add_executable(place, bytes, role);
    } else if (place.ends_with(".jar")) {
      for_each_class_in_jar(bytes, [this](std::string_view one) { add_class(one); });
    } else if (place.ends_with(".class")) {
      add_class(bytes);
    } else if (is_script_name(place) || bytes.starts_with("#!") || (has_script_ && role == Role::Argument)) {
      for (const std::string_view line : base::split_list(bytes, "\n")) {
        if (!line.starts_with('#') && !line.starts_with("//")) add_script(line);
      }
    } else if (role != Role::Argument) {
      add_expansions(bytes);
    }
  } catch (const base::Error&) {
    return;
  }
}

void ProgramText::add_script(std::string_view text) {
  has_script_ = true;
  changes_case_ = changes_case_ || text.find("upper(") != text.npos || text.find("UpperCase(") != text.npos;
  add_expansions(text);
  for_each_word(text, [this](std::string_view before, std::string_view word, std::string_view after) {
    const bool opens = !before.empty() && is_quote(before.back());
    const bool closes = !after.empty() && is_quote(after.front());
    if (opens && (closes || after.starts_with('='))) names_.emplace(word);
    if ((opens && !after.starts_with(' ')) || (closes && !before.ends_with(' '))) pieces_.emplace(word);
    // As in "%s_SIZE".
    if (closes && before.ends_with('%')) pieces_.emplace(word.substr(1));
  });
}

// $NAME and ${NAME}; also Perl's $ENV{NAME}, and the ${env:NAME} and ${env.NAME} of configuration files.
void ProgramText::add_expansions(std::string_view text) {
  for_each_word(text, [this](std::string_view before, std::string_view word, std::string_view /*after*/) {
    if (has_ending(before, {"$", "${", "ENV{", "env:", "{env.", "env("})) names_.emplace(word);
  });
}

// A name that is only for a getenv which has not been called yet does not count: it will get the new value.
void ProgramText::add_executable(const std::string& path, std::string_view bytes, Role role) {
  const std::vector<std::string> imports = platform::read_imports(path).symbols;
  const bool calls_getenv = std::ranges::count(imports, "getenv") != 0;
  const bool walks_environ = bytes.find(std::string_view("environ\0", sizeof "environ")) != bytes.npos;
  const bool is_unseen = role == Role::Child || walks_environ || !calls_getenv;
  for_each_word(bytes, [&](std::string_view before, std::string_view word, std::string_view after) {
    if (!before.ends_with('\0')) return;
    if (after.starts_with(std::string_view("=\0", 2)) || (is_unseen && after.starts_with('\0')))
      names_.emplace(word);
  });
}

void ProgramText::add_class(std::string_view bytes) {
  has_script_ = true;
  changes_case_ = changes_case_ || bytes.find("toUpperCase") != bytes.npos;
  for (const std::string_view text : strings_of_class(bytes)) add_string(text);
}

void ProgramText::add_string(std::string_view text) { add_script('"' + std::string(text) + '"'); }

// Digits and underscores come for free. So does the rest after a prefix such as "APP_".
bool ProgramText::adds_up(std::string_view name, int pieces_left) const {
  if (name.empty()) return pieces_left < kMostPieces;
  if (std::isalpha(static_cast<unsigned char>(name.front())) == 0 && adds_up(name.substr(1), pieces_left))
    return true;
  for (std::size_t length = kShortestPiece; pieces_left > 0 && length <= name.size(); ++length) {
    const std::string_view piece = name.substr(0, length);
    if (!pieces_.contains(piece) && !(changes_case_ && pieces_.contains(base::lower_case(piece)))) continue;
    const bool is_prefix = pieces_left == kMostPieces && length >= kShortestPrefix && piece.ends_with('_');
    if (is_prefix || adds_up(name.substr(length), pieces_left - 1)) return true;
  }
  return false;
}

bool ProgramText::may_use(std::string_view name) const {
  return names_.contains(name) || adds_up(name, kMostPieces);
}

}  // namespace shepherd
