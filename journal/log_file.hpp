// A log's bytes on disk. They lie in PATH, PATH.1, PATH.2 and so on, cut wherever `ulimit -f` demands.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "base/scoped_fd.hpp"

namespace journal {

// Unlike fstat, this does not make NFS write the file's cached pages out. Zeros on failure.
base::FileId cached_id(int fd);

// A descriptor of ours that stays open while the application runs, which may close it or reuse its number.
class HeldFd {
 public:
  HeldFd() = default;
  HeldFd(const HeldFd&) = delete;
  HeldFd& operator=(const HeldFd&) = delete;
  ~HeldFd() { reset(); }

  int get() const;  // -1 unless it is still ours
  void reset(base::ScopedFd file = {});

 private:
  int fd_ = -1;
  base::FileId file_;
};

// `ulimit -f`. A write beyond it would kill the process.
std::uint64_t largest_file();

// Bytes stay in memory until they are synced, since a failed sync may drop what was written before it. So
// write() and sync(), which throw base::Error, can be called again after any failure.
class LogFile {
 public:
  void name(std::string path) { path_ = std::move(path); }
  const std::string& path() const { return path_; }

  std::string& unsynced() { return unsynced_; }  // append to it
  std::uint64_t synced_size() const { return synced_size_; }

  void write();
  void sync();
  // Frees its space on the disk.
  void discard() noexcept;

 private:
  int part();
  void sync_written();
  [[noreturn]] void fail(const char* verb);

  std::string path_;
  HeldFd file_;
  std::uint32_t part_ = 0;
  bool is_listed_ = false;  // the part's name is durable
  std::uint64_t synced_in_part_ = 0;
  std::uint64_t synced_size_ = 0;
  std::string unsynced_;
  std::size_t written_ = 0;  // of unsynced_
};

// Throws base::Error, and never takes an error for the end of the log.
class LogReader {
 public:
  explicit LogReader(std::string path);

  bool exists() const { return !ends_.empty(); }
  std::uint64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  // Returns false if the log ends first.
  bool read(std::span<char> bytes, std::uint64_t position);

 private:
  void fill(std::uint64_t position);

  std::string path_;
  std::vector<std::uint64_t> ends_;  // of the parts
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
};

}  // namespace journal
