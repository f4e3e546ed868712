#include "store/file_use.hpp"

#include <unistd.h>

#include <algorithm>

#include "store/codec.hpp"

namespace store {
namespace {

constexpr std::uint32_t kFileUseVersion = 1;
// A record's way to the image writer limits its size, and nothing limits the number of files.
constexpr std::size_t kLargestFileUsePart = std::size_t{16} << 20;

std::string file_use_part(std::size_t number) { return fmt::format("files {}", number); }

template <class Coder, class Use>
void code_file_use(Coder& coder, Use& use) {
  std::uint32_t version = kFileUseVersion;
  coder.fields(version);
  require(version <= kFileUseVersion, "its images were written by a newer release of ckptpmpi");
  coder.fields(use.started, use.cut);
  for (auto* text : {&use.host, &use.checkpoint_dir, &use.launch_dir, &use.copies}) coder.array(*text);
  coder.list(use.temporary_dirs, [&](auto& entry) { coder.array(entry); });
  coder.list(use.files, [&](auto& file) {
    coder.array(file.path);
    coder.array(file.target);
    coder.array(file.appended);
    coder.fields(file.traits, file.mode, file.inode, file.size, file.accessed, file.modified, file.changed,
                 file.checksum, file.place);
    coder.array(file.data);
  });
}

}  // namespace

std::int64_t nanoseconds(const timespec& time) {
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

void UsedFile::set(Trait trait, bool holds) {
  const auto bit = static_cast<std::uint32_t>(trait);
  traits = holds ? traits | bit : traits & ~bit;
}

void UsedFile::take_status(const struct stat& status) {
  mode = status.st_mode;
  inode = status.st_ino;
  size = static_cast<std::uint64_t>(status.st_size);
  accessed = nanoseconds(status.st_atim);
  modified = nanoseconds(status.st_mtim);
  changed = nanoseconds(status.st_ctim);
}

bool UsedFile::is_untouched(const struct stat& now) const {
  return static_cast<std::uint64_t>(now.st_size) == size && nanoseconds(now.st_mtim) == modified &&
         nanoseconds(now.st_ctim) == changed;
}

const UsedFile* FileUse::find(const std::string& path) const {
  const auto found = std::ranges::lower_bound(files, path, {}, &UsedFile::path);
  return found != files.end() && found->path == path ? &*found : nullptr;
}

void put_file_use(base::Records& records, const FileUse& use) {
  for (std::size_t part = 0; records.erase(file_use_part(part)) != 0;) ++part;
  Encoder encoder;
  code_file_use(encoder, use);
  for (std::size_t part = 0; part * kLargestFileUsePart < encoder.bytes.size(); ++part)
    records[file_use_part(part)] = encoder.bytes.substr(part * kLargestFileUsePart, kLargestFileUsePart);
}

std::optional<FileUse> file_use_in(const base::Records& records) {
  std::string bytes;
  for (std::size_t part = 0; records.contains(file_use_part(part)); ++part)
    bytes += records.at(file_use_part(part));
  if (bytes.empty()) return std::nullopt;
  Decoder decoder(bytes);
  FileUse use;
  code_file_use(decoder, use);
  return use;
}

std::vector<Span> data_spans(int fd, Span whole) {
  std::vector<Span> spans;
  const auto end = static_cast<off_t>(whole.offset + whole.size);
  for (auto start = static_cast<off_t>(whole.offset); start < end;) {
    start = ::lseek(fd, start, SEEK_DATA);
    if (start >= end || (start < 0 && errno == ENXIO)) break;
    const off_t hole = std::min(end, ::lseek(fd, start, SEEK_HOLE));
    if (start < 0 || hole <= start) return {whole};
    spans.push_back({static_cast<std::uint64_t>(start), static_cast<std::uint64_t>(hole - start)});
    start = hole;
  }
  return spans;
}

}  // namespace store
