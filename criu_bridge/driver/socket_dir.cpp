#include "criu_bridge/driver/socket_dir.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/error.hpp"
#include "criu_bridge/local_socket.hpp"

namespace criu_bridge {

SocketDir::SocketDir(const std::string& place, std::string_view socket_name) {
  int error = 0;
  const char* temporary = std::getenv("TMPDIR");
  for (const char* parent : {place.c_str(), temporary, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || parent[0] != '/') continue;
    path_ = fmt::format("{}/ckptpmpi-XXXXXX", parent);
    if (::mkdtemp(path_.data()) == nullptr) {
      error = errno;
      continue;
    }
    ::chmod(path_.c_str(), S_IRWXU);  // whatever the umask is
    const base::ScopedFd dir(::open(path_.c_str(), O_PATH | O_CLOEXEC));
    listener_ = listen_at(fmt::format("/proc/self/fd/{}/{}", dir.get(), socket_name));
    if (listener_ && ::chmod(fmt::format("{}/{}", path_, socket_name).c_str(), S_IRWXU) == 0) return;
    error = errno;
    remove();
  }
  base::fail("cannot make a socket for CRIU in TMPDIR, /tmp or /dev/shm: {}", base::errno_text(error));
}

void SocketDir::remove() {
  listener_.reset();
  if (DIR* dir = ::opendir(path_.c_str())) {
    while (const dirent* entry = ::readdir(dir)) ::unlinkat(::dirfd(dir), entry->d_name, 0);
    ::closedir(dir);
  }
  ::rmdir(path_.c_str());
}

}  // namespace criu_bridge
