#pragma once

#include <dirent.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "base/error.hpp"

namespace criu_bridge {

// A private directory on this host, removed with the files in it.
class ScratchDir {
 public:
  ScratchDir() {
    for (const char* parent : {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
      if (parent == nullptr || parent[0] != '/') continue;
      path_ = fmt::format("{}/ckptpmpi-XXXXXX", parent);
      if (::mkdtemp(path_.data()) != nullptr) return;
    }
    base::fail_errno("cannot make a directory in TMPDIR, /tmp or /dev/shm");
  }
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir() {
    if (DIR* dir = ::opendir(path_.c_str())) {
      while (const dirent* entry = ::readdir(dir)) ::unlinkat(::dirfd(dir), entry->d_name, 0);
      ::closedir(dir);
    }
    ::rmdir(path_.c_str());
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace criu_bridge
