// Makes a growing file durable from a thread of its own, so that the disk works while the writer computes and
// the final sync has little left to do. Starting the write-back is not enough: a device may take as long
// again to empty its own cache.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

namespace store {

// Throws base::Error.
class Syncer {
 public:
  // Both must outlive it.
  Syncer(int fd, const std::string& path) : fd_(fd), path_(path) {}
  Syncer(const Syncer&) = delete;
  Syncer& operator=(const Syncer&) = delete;
  ~Syncer() { stop(); }

  // Drops what is durable from the page cache, and holds the writer back while too much is not.
  void spare_cache() { spares_cache_ = true; }
  void grown_to(std::uint64_t size);
  void finish();

 private:
  void run();
  void stop();
  void throw_if_failed() const;

  int fd_;
  const std::string& path_;
  bool spares_cache_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t submitted_ = 0;
  std::uint64_t durable_ = 0;
  int error_ = 0;  // the kernel reports a failed write to one sync only
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace store
