// A whole file, mapped for reading. It holds no descriptor, so thousands can be read side by side.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace streams {

class MappedFile {
 public:
  // Throws base::Error.
  explicit MappedFile(const std::string& path) {
    const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0) base::fail_errno("cannot read {}", path);
    if (status.st_size == 0) return;
    const auto size = static_cast<std::size_t>(status.st_size);
    const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start == MAP_FAILED) base::fail_errno("cannot read {}", path);
    bytes_ = {static_cast<const char*>(start), size};
  }
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~MappedFile() {
    if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace streams
