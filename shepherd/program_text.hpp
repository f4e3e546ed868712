// Tells from a program's own text which variables it may use without calling getenv.
//
// Python, Java and Perl copy the whole environment when they start, and look variables up in the copy. So do
// R's Sys.getenv() without a name, and C programs that walk `environ`. Child programs read theirs unseen.
// All of these must spell the name somewhere: as a string in a script, a class, an executable or an argument,
// or after a $ in a shell command. A name also counts if a few of the program's strings add up to it.
//
// A file that is gone or cannot be read says nothing.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "criu_bridge/variable_record.hpp"

namespace shepherd {

class ProgramText {
 public:
  ProgramText(const criu_bridge::VariableRecord& record, const std::vector<base::PathMapping>& map);

  bool may_use(std::string_view name) const;

 private:
  enum class Role { Program, Source, Argument, Child };

  void add_command_word(std::string_view word, Role role);
  void add_file(std::string_view path, Role role);
  void add_script(std::string_view text);
  void add_expansions(std::string_view text);
  void add_executable(const std::string& path, std::string_view bytes, Role role);
  void add_class(std::string_view bytes);
  void add_string(std::string_view text);
  bool adds_up(std::string_view name, int pieces_left) const;

  std::string directory_;
  const std::vector<base::PathMapping>& map_;
  std::set<std::string> files_seen_;
  std::set<std::string, std::less<>> names_;   // that stand whole
  std::set<std::string, std::less<>> pieces_;  // with which a string begins or ends
  bool changes_case_ = false;
  bool has_script_ = false;
};

}  // namespace shepherd
