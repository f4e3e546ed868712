// Leads the paths that the application remembers to where the files are after restarts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"
#include "process/continuity/identity.hpp"

namespace files {

// A path as the application gave it, led to where the file is after restarts: see CKPT_PATH_MAP and
// translate_proc_path().
class PresentPath {
 public:
  explicit PresentPath(const char* given);
  PresentPath(const PresentPath&) = delete;
  PresentPath& operator=(const PresentPath&) = delete;

  const char* get() const { return path_; }

 private:
  process::ProcPath in_proc_;
  std::string moved_;
  const char* path_;
};

// The path maps of the restarts so far. The application may still hold names from before each.
void add_path_map(const std::vector<base::PathMapping>& map);
bool has_path_maps();

// `name` with those maps applied.
std::string present_path(std::string name);

// A shell command or an argument, with each absolute path in it led to where the file is now. A path stays as
// it is if a shell would read anything into its new directory's name.
std::string present_text(std::string_view text);

}  // namespace files
