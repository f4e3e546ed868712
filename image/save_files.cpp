#include "image/save_files.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/paths.hpp"
#include "image/file_contents.hpp"
#include "image/used_files.hpp"
#include "job/place.hpp"
#include "platform/processes.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace image {
namespace {

using base::status_of;
using store::Trait;
using store::UsedFile;

// What one checkpoint reads of the files that the job has closed or only writes.
constexpr std::uint64_t kMostSummedBytes = std::uint64_t{128} << 20;
constexpr std::uint64_t kCostOfOpening = std::uint64_t{64} << 10;
// The checksum of a larger input is worked out once for all ranks and checkpoints.
constexpr std::uint64_t kLargestSummedAgain = std::uint64_t{16} << 20;
constexpr std::uint64_t kLargestKeptSystemFile = std::uint64_t{256} << 20;
constexpr std::uint64_t kStoredPiece = std::uint64_t{256} << 10;
constexpr std::uint64_t kStoredPage = 4096;

bool is_as_at_cut(int fd, const UsedFile& file) {
  const auto status = status_of(fd);
  return status && file.is_untouched(*status);
}

// Returns false if it is gone. The job may have run on, and of a file that has changed since the cut a
// restart can only ask that it exists.
bool examine(UsedFile& file, std::int64_t cut) {
  const auto status = status_of(file.path);
  if (status && store::nanoseconds(status->st_ctim) < cut) {
    file.take_status(*status);
    if (S_ISLNK(file.mode)) file.target = base::link_target(file.path);
    file.set(Trait::Unexamined, false);
  }
  return status.has_value();
}

void add_mapped(store::FileUse& use, const std::string& path) {
  const auto status = status_of(path);
  if (!status) return;
  auto file = std::ranges::lower_bound(use.files, path, {}, &UsedFile::path);
  if (file == use.files.end() || file->path != path) file = use.files.insert(file, UsedFile{path});
  if (!file->is_output() && !file->is(Trait::Held)) file->take_status(*status);
  file->set(Trait::Held);
}

std::uint64_t sum_as_at_cut(const UsedFile& file, const std::string& dir) {
  const bool is_noted = file.size > kLargestSummedAgain && !file.is_output();
  const std::string note = job::Place(dir).file(fmt::format(
      "sums/{:016x}",
      store::checksum(fmt::format("{} {} {} {}", file.size, file.modified, file.changed, file.path))));
  if (const auto sum = is_noted ? base::to_number(base::link_target(note)) : 0) return sum;
  const base::ScopedFd fd = open_to_read(file.path);
  if (!is_as_at_cut(fd.get(), file)) return 0;
  const std::uint64_t sum = sum_of_start(fd.get(), file.size);
  if (!is_as_at_cut(fd.get(), file)) return 0;
  if (is_noted) {
    store::make_private_dir(base::parent_of(note));
    if (::symlink(std::to_string(sum).c_str(), note.c_str()) != 0 && errno != EEXIST)
      base::fail_errno("cannot create {}", note);
  }
  return sum;
}

void keep_if_system_file(store::RankWriter& writer, UsedFile& file) {
  if (!S_ISREG(file.mode) || !file.is(Trait::Held) || file.is_output() || file.is(Trait::HeldToWrite)) return;
  if (!is_system_file(file.path) || file.size > kLargestKeptSystemFile) return;
  const base::ScopedFd fd = open_to_read(file.path);
  if (!is_as_at_cut(fd.get(), file)) return;
  writer.keep_file(file.path, fd.get());
  file.set(Trait::Kept);
}

void add_sums(store::FileUse& use, const std::string& dir) {
  std::vector<UsedFile*> others;
  for (UsedFile& file : use.files) {
    if (!S_ISREG(file.mode) || file.is(Trait::Carried, Trait::Unexamined, Trait::MappedToWrite)) continue;
    if (!file.is_output() && file.is(Trait::Held, Trait::Revisited)) {
      file.checksum = sum_as_at_cut(file, dir);
    } else {
      others.push_back(&file);
    }
  }
  std::ranges::sort(others, std::greater{},
                    [](const UsedFile* file) { return std::pair(file->is(Trait::Held), file->modified); });
  std::uint64_t left = kMostSummedBytes;
  for (UsedFile* file : others) {
    const std::uint64_t cost = std::max(file->size, kCostOfOpening);
    if (cost > left) continue;
    left -= cost;
    file->checksum = sum_as_at_cut(*file, dir);
  }
}

class ContentsWriter {
 public:
  ContentsWriter(store::RankWriter& writer, const std::string& copies)
      : writer_(writer), stream_(writer.open(kCarriedStream)), copies_(open_to_read(copies)) {
    if (!copies.empty() && !copies_) base::fail_errno("cannot read the copies of the job's temporary files");
  }

  void add(UsedFile& file) {
    const base::ScopedFd original = copies_ ? base::ScopedFd() : open_to_read(file.path);
    const int fd = copies_ ? copies_.get() : original.get();
    if (fd < 0)
      base::fail_errno("cannot read {}, which is on this host only and so part of the image", file.path);
    const std::uint64_t start = copies_ ? file.place : 0;
    file.place = stored_;
    for (const store::Span& span : store::data_spans(fd, {start, file.size})) {
      append(fd, span, file.path);
      file.data.push_back({span.offset - start, span.size});
    }
    // The store finds duplicates page by page, so a file that grows must not shift the others.
    piece_.assign((kStoredPage - stored_ % kStoredPage) % kStoredPage, std::byte{0});
    flush();
    if (original && file.is_output() && !file.is(Trait::Appended) && !is_as_at_cut(fd, file)) {
      base::fail(
          "another process changed {} while it was being saved. If the job does not need it after a restart, "
          "add "
          "it to CKPT_FILES_EXCLUDE",
          file.path);
    }
  }

 private:
  void append(int fd, store::Span span, const std::string& path) {
    for (std::uint64_t done = 0; done < span.size; done += piece_.size()) {
      piece_.resize(std::min(kStoredPiece, span.size - done));
      if (!store::read_at(fd, piece_, span.offset + done)) base::fail("cannot read all of {}", path);
      flush();
    }
  }

  void flush() {
    writer_.append(stream_, piece_);
    stored_ += piece_.size();
  }

  store::RankWriter& writer_;
  store::RankWriter::Stream stream_;
  base::ScopedFd copies_;
  std::vector<std::byte> piece_;
  std::uint64_t stored_ = 0;
};

}  // namespace

base::Records save_files(store::RankWriter& writer, const criu_bridge::WriteRequest& request,
                         const std::vector<std::string>& mapped) {
  base::Records records = request.records;
  std::optional<store::FileUse> use = store::file_use_in(records);
  if (!use) return records;
  std::optional<ContentsWriter> contents;
  for (UsedFile& file : use->files) {
    if (file.is(Trait::Unexamined) && !examine(file, use->cut)) file.path.clear();
    keep_if_system_file(writer, file);
    if (!file.has_contents()) continue;
    if (!contents) contents.emplace(writer, use->copies);
    contents->add(file);
  }
  std::erase_if(use->files, [](const UsedFile& file) { return file.path.empty(); });
  for (const std::string& path : mapped) add_mapped(*use, path);
  add_sums(*use, request.dir);
  if (std::ranges::any_of(use->files, concerns_host)) note_presence(request.dir, use->host, request.rank);
  use->copies.clear();
  store::put_file_use(records, *use);
  return records;
}

}  // namespace image
