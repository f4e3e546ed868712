// Files without a name. They end with the job, so their contents go into the image.
//
// Ranks may share one, by opening it before it was removed or through /proc. At a restart they meet again
// under a hidden name, which is removed once all have opened it. For a file on disk that is a name in its
// directory. For one in memory it is a link in /dev/shm to the descriptor of the first rank to come.
#pragma once

#include <map>
#include <string>

#include "base/scoped_fd.hpp"
#include "files/saved.hpp"
#include "files/state.hpp"

namespace files {

// Everything here throws base::Error.

// `link` is what /proc shows for it.
Nameless describe_nameless(const std::string& link, std::int64_t born);
std::int64_t birth_of(int fd);                    // 0 if the file system does not say
std::string name_of_contents(base::FileId file);  // for Holdings::contents
void save_nameless(const State& state, Saved& saved, int fd, const base::Status& status);

// Whether `link` stands for a file with contents, and not for an object that the kernel merely shows as one.
bool is_real_file(const std::string& link, std::uint64_t device);
// For messages.
std::string describe_kernel_object(const std::string& link);
std::string describe_device(const std::string& path, const base::Status& status);

// Also a file that was made, or became, read-only while it was open for writing. Invalid, with errno, on
// failure.
base::ScopedFd open_again(const std::string& path, int flags, mode_t mode);
[[noreturn]] void fail_to_reopen(const std::string& path);

// Makes each file again when it is first asked for.
class NamelessFiles {
 public:
  NamelessFiles(State& state, const Saved& saved) : state_(state), saved_(saved) {}

  int descriptor(base::FileId file);  // open for reading and writing

 private:
  base::ScopedFd create(base::FileId id, const Nameless& file);
  base::ScopedFd create_in_memory(const std::string& meeting, const Nameless& file);

  State& state_;
  const Saved& saved_;
  std::map<base::FileId, base::ScopedFd> made_;
};

}  // namespace files
