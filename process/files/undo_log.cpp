#include "process/files/undo_log.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstring>
#include <limits>
#include <tuple>

#include "base/error.hpp"
#include "process/files/paths.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace process::files {
namespace {

constexpr std::uint16_t kLogVersion = 1;

// Followed by the path and the data. Every version keeps `checksum`, `version` and the two sizes in place.
struct Header {
  std::uint64_t checksum;  // of all that follows it in the record
  std::uint16_t version;
  Fact fact;
  std::uint32_t mode;
  std::uint32_t path_size;
  std::uint32_t data_size;
  std::uint64_t number;
  std::int64_t modified;
};
static_assert(sizeof(Header) == 40);

std::uint64_t checksum_of(std::string_view encoded) {
  return store::checksum(encoded.substr(sizeof(Header::checksum)));
}

std::string encode(const Record& record) {
  const Header header{0,
                      kLogVersion,
                      record.fact,
                      record.mode,
                      static_cast<std::uint32_t>(record.path.size()),
                      static_cast<std::uint32_t>(record.data.size()),
                      record.number,
                      record.modified};
  std::string encoded(reinterpret_cast<const char*>(&header), sizeof header);
  encoded.append(record.path).append(record.data);
  const std::uint64_t sum = checksum_of(encoded);
  std::memcpy(encoded.data(), &sum, sizeof sum);
  return encoded;
}

std::optional<StoredRecord> read_record(int fd, std::uint64_t position, const std::string& path) {
  Header header{};
  if (!store::read_at(fd, std::as_writable_bytes(std::span(&header, 1)), position)) return std::nullopt;
  if (header.path_size > kLongestRecordPath || header.data_size > kLongestRecordData) return std::nullopt;
  std::string encoded(sizeof header + header.path_size + header.data_size, '\0');
  if (!store::read_at(fd, std::as_writable_bytes(std::span(encoded)), position)) return std::nullopt;
  if (checksum_of(encoded) != header.checksum) return std::nullopt;
  if (header.version > kLogVersion || header.fact < Fact::Ticket || header.fact > Fact::Note) {
    base::fail("{} was written by a newer release of ckptpmpi; restart with that one", path);
  }
  const std::size_t data_start = sizeof header + header.path_size;
  Record record{header.fact,
                encoded.substr(sizeof header, header.path_size),
                header.fact == Fact::Bytes ? std::string() : encoded.substr(data_start),
                header.number,
                header.modified,
                header.mode};
  // Until its ticket is read, a record counts as the latest. Undoing a change that never came is harmless.
  return StoredRecord{std::move(record), std::numeric_limits<std::uint64_t>::max(), position + data_start,
                      header.data_size};
}

std::string end_path(const std::string& log) { return fmt::format("{}{}", log, kEndSuffix); }

std::uint64_t noted_end(const std::string& log) {
  const base::ScopedFd note(::open(end_path(log).c_str(), O_RDONLY | O_CLOEXEC));
  const std::optional<StoredRecord> stored = note ? read_record(note.get(), 0, end_path(log)) : std::nullopt;
  return stored ? stored->record.number : 0;
}

void make_directory(const std::string& path) {
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) base::fail_errno("cannot create {}", path);
}

}  // namespace

LogWriter::LogWriter(std::string directory, int rank) : directory_(std::move(directory)), rank_(rank) {
  make_directory(directory_);
  make_directory(directory_ + "/order");
}

void LogWriter::open_log() {
  // The pid keeps a forked child out of its parent's log.
  std::string path = fmt::format("{}/{}.{}{}", directory_, rank_, ::syscall(SYS_getpid), kLogSuffix);
  base::ScopedFd log(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const std::optional<Status> status = log ? status_of(log.get()) : std::nullopt;
  if (!status) base::fail_errno("cannot open {}", path);
  if (path != path_) {
    const std::string epoch = parent_of(directory_);
    for (const std::string& directory : {directory_, epoch, parent_of(epoch)}) store::sync_dir(directory);
  }
  path_ = std::move(path);
  log_ = std::move(log);
  committed_size_ = size_of(*status);
}

void LogWriter::add(const Record& record) {
  if (!log_) open_log();
  const std::string encoded = encode(record);
  store::write_to(log_.get(), std::as_bytes(std::span(encoded)), path_);
}

void LogWriter::commit() {
  if (log_ && !has_ticket_) take_ticket();
  has_ticket_ = false;
  if (!log_) return;
  add({.fact = Fact::Ticket, .number = last_ticket_});
  if (::fdatasync(log_.get()) != 0) base::fail_errno("cannot sync {}", path_);
  note_end();
  log_.reset();
}

// This tells a log that was cut short or lost from one whose writer died. It needs no sync and may fail,
// since an older note is still true.
void LogWriter::note_end() const {
  const std::optional<Status> status = status_of(log_.get());
  const base::ScopedFd note(
      ::open(end_path(path_).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!status || !note) return;
  const std::string encoded = encode({.fact = Fact::Ticket, .number = size_of(*status)});
  std::ignore = ::write(note.get(), encoded.data(), encoded.size());
}

void LogWriter::abort() noexcept {
  has_ticket_ = false;
  if (log_ && ::ftruncate(log_.get(), static_cast<off_t>(committed_size_)) != 0) {
    mark_incomplete(parent_of(directory_));
  }
  log_.reset();
}

// Tickets are taken without gaps, so the first free one is found by doubling and halving. Processes that ask
// at the same moment may share a ticket, since neither can have seen the other's change. The first collision
// proves no such thing: a network file system may have answered the search from its cache.
void LogWriter::take_ticket() {
  const auto name = [&](std::uint64_t ticket) { return fmt::format("{}/order/{}", directory_, ticket); };
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::uint64_t step = 1;
    for (; status_of(name(last_ticket_ + step)); step *= 2) last_ticket_ += step;
    while ((step /= 2) > 0) {
      if (status_of(name(last_ticket_ + step))) last_ticket_ += step;
    }
    const std::string path = name(++last_ticket_);
    if (base::ScopedFd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR))) break;
    if (errno != EEXIST) {
      --last_ticket_;
      base::fail_errno("cannot create {}", path);
    }
  }
  has_ticket_ = true;
}

LogContents read_log(const std::string& path) {
  const std::uint64_t end = noted_end(path);
  const base::ScopedFd log(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!log && errno == ENOENT) return {.records = {}, .damaged = true};
  const std::optional<Status> status = log ? status_of(log.get()) : std::nullopt;
  if (!status) base::fail_errno("cannot read {}", path);

  LogContents contents;
  std::size_t with_ticket = 0;
  std::uint64_t position = 0;
  while (std::optional<StoredRecord> stored = read_record(log.get(), position, path)) {
    position = stored->data_position + stored->data_size;
    if (stored->record.fact != Fact::Ticket) {
      contents.records.push_back(std::move(*stored));
      continue;
    }
    while (with_ticket < contents.records.size())
      contents.records[with_ticket++].ticket = stored->record.number;
  }
  contents.damaged = position < end;
  if (!contents.damaged && position + sizeof(Header) < size_of(*status)) {
    const std::optional<StoredRecord> last = read_record(log.get(), size_of(*status) - sizeof(Header), path);
    contents.damaged = last && last->record.fact == Fact::Ticket;
  }
  return contents;
}

void mark_incomplete(const std::string& epoch_dir) noexcept {
  if (::chmod(epoch_dir.c_str(), S_IRWXU | S_ISVTX) != 0) return;
  const base::ScopedFd directory(::open(epoch_dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory) ::fsync(directory.get());
}

bool is_incomplete(const std::string& epoch_dir) {
  const std::optional<Status> status = status_of(epoch_dir);
  return status && (status->st_mode & S_ISVTX) != 0;
}

void mark_later_cuts_overtaken(const std::string& dir, std::uint64_t checkpoint) {
  for (const std::uint64_t id : store::journal_ids(dir)) {
    const std::string epoch = store::journal_dir(dir, id);
    const std::string mark = fmt::format("{}/{}", epoch, kOvertakenName);
    if (id <= checkpoint || store::exists(mark)) continue;
    store::create_private_file(mark);
    store::sync_dir(epoch);
  }
}

}  // namespace process::files
