// Which files the application has read and written, so that a restart can tell what has changed meanwhile.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "process/files/paths.hpp"

namespace process::files {

struct Saved;
struct State;

// A file that the application has read.
struct Input {
  std::uint64_t size = 0;
  std::int64_t modified = 0;
  bool is_open = false;
  bool is_writable = false;  // so the job itself may have changed it since
};

struct SavedUsage {
  std::map<std::string, Input> inputs;
  std::map<std::string, std::uint64_t> closed_outputs;  // their sizes
};

// Paths are resolved ones. The interposers report each change once it has succeeded.
struct Usage {
  void made(const std::string& path);  // a file, link or directory, where nothing was
  void changed(const std::string& path);
  void removed(const std::string& path);
  void renamed(const std::string& from, const std::string& to);
  void exchanged(const std::string& one, const std::string& other);
  void move(const std::vector<base::PathMapping>& map);

  std::map<std::string, Input> inputs{};
  std::set<std::string> outputs{};  // the first few, by which a restart checks its rollback
};

// After the application has opened the regular file `given`. Takes the state if it needs it.
void note_opened(int fd, const Status& status, const char* given, int flags);

// After the descriptors and the mappings.
void save_usage(const State& state, Saved& saved);
void warn_of_changed_files(State& state, const Saved& saved, const std::string& epoch_dir);

}  // namespace process::files
