// Files without a name. They end with the job, so their contents go into the image.
//
// Ranks may share one, by opening it before it was removed. At a restart they meet again under a hidden name
// in its directory, which is removed once all have opened it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/scoped_fd.hpp"
#include "process/files/saved.hpp"
#include "process/files/state.hpp"

namespace process::files {

// Everything here throws base::Error.

// `link` is what /proc shows for it.
Nameless describe_nameless(const std::string& link, std::int64_t born);
std::int64_t birth_of(int fd);  // 0 if the file system does not say
void save_nameless(const State& state, Saved& saved, int fd, const Status& status);

// Refuses the checkpoint if `size` more bytes of `what` do not fit into CKPT_FILES_LIMIT.
void count_copy(const State& state, Saved& saved, std::uint64_t size, const std::string& what);

void write_piece(int fd, std::uint64_t offset, std::string_view bytes, const std::string& path);
[[noreturn]] void fail_to_reopen(const std::string& path);

// Makes each file again when it is first asked for.
class NamelessFiles {
 public:
  NamelessFiles(State& state, const Saved& saved) : state_(state), saved_(saved) {}

  int descriptor(FileId file);  // open for reading and writing

 private:
  base::ScopedFd create(FileId id, const Nameless& file);

  State& state_;
  const Saved& saved_;
  std::map<FileId, base::ScopedFd> made_;
};

}  // namespace process::files
