// A new file that is only appended to. Its bytes are put together in a ring of memory, and a thread of its
// own writes them out, so that the disk works while the caller computes.
//
// On ext4 and XFS they bypass the page cache, which would cost more processor time than all else that a
// checkpoint does. Elsewhere they do not: a network file system needs its cache to keep many writes in
// flight.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "base/scoped_fd.hpp"
#include "store/directory/index.hpp"
#include "store/directory/syncer.hpp"

namespace store {

// Throws base::Error.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  ~GrowingFile();

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  void spare_cache() { spares_cache_ = true; }

  // Where the next bytes are to be put. The same until grow() is called.
  std::span<std::byte, kBlockSize> room();
  void grow(std::size_t bytes);
  void append(std::span<const std::byte> bytes);

  // Makes it durable.
  Seal finish();

 private:
  struct Ring;

  void run();
  int write_out(std::uint64_t start, std::uint64_t end);
  void set_direct(bool wanted);
  void stop();
  void throw_if_failed() const;

  std::string path_;
  base::ScopedFd file_;
  std::unique_ptr<Ring> ring_;
  std::uint64_t size_ = 0;
  bool spares_cache_ = false;
  bool is_direct_ = false;
  Syncer syncer_{file_.get(), path_};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t offered_ = 0;
  std::uint64_t written_ = 0;
  std::string failure_;
  bool stopping_ = false;
  std::thread thread_;
};

// Throws Unreadable.
Seal seal_of(int fd, const std::string& path);

}  // namespace store
