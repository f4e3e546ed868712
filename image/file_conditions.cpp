#include "image/file_conditions.hpp"

#include <unistd.h>
#include "base/host.hpp"
#include "image/file_contents.hpp"

namespace image {
namespace {

using base::modified_at;
using base::size_of;
using store::Trait;
using store::UsedFile;

// A program may open a file again and again to be steered by it, or to read its data piece by piece.
constexpr std::uint64_t kLargestControlFile = std::uint64_t{256} << 10;
// What other hosts had written at the cut may reach a network file system only as the checkpoint is synced.
constexpr std::int64_t kSecondsOfClockSkew = 5;
constexpr std::size_t kMostRemarks = 5;

// One that the job has written is its state, unless it has kept coming back to it since.
bool is_control_file(const UsedFile& file) {
  if (file.is_output() && !file.is(Trait::Revisited)) return false;
  return file.is(Trait::Reread) && !file.is(Trait::Held, Trait::Appended) && file.size <= kLargestControlFile;
}

// Another job's rollback takes only that job's lines out of a table. A script that writes the header again
// takes this job's too.
bool keeps_own_lines(const UsedFile& file, const std::string& path) {
  constexpr std::size_t kPiece = std::size_t{1} << 20;
  const base::ScopedFd table = open_to_read(path);
  std::string text(kPiece + file.appended.size(), '\0');
  for (off_t offset = 0;; offset += kPiece) {
    const ssize_t got = ::pread(table.get(), text.data(), text.size(), offset);
    if (got <= 0) return false;
    if (std::string_view(text.data(), static_cast<std::size_t>(got)).find(file.appended) !=
        std::string_view::npos)
      return true;
  }
}

// The user may have put a link to a file in its place.
std::optional<base::Status> present_status(const UsedFile& file, const std::string& path) {
  if (S_ISLNK(file.mode) || file.is(Trait::Unexamined)) return base::status_of(path);
  base::Status status{};
  if (::stat(path.c_str(), &status) == 0) return status;
  if (errno != ENOENT && errno != ENOTDIR) base::fail_errno("cannot examine {}, which the job uses", path);
  return std::nullopt;
}

bool may_have_been_in_flight(const store::Manifest& manifest, const std::string& path,
                             const base::Status& now) {
  return manifest.job.ranks > 1 && !base::is_on_local_file_system(path) &&
         now.st_mtime <= static_cast<std::int64_t>(manifest.unix_time) + kSecondsOfClockSkew;
}

// The first trouble of one kind, and a count of the others.
class Troubles {
 public:
  void add(const std::string& trouble) {
    if (count_++ == 0) first_ = trouble;
  }
  bool empty() const { return count_ == 0; }
  std::string text() const {
    return count_ == 1 ? first_ : fmt::format("{} (and {} more files differ)", first_, count_ - 1);
  }

 private:
  std::string first_;
  std::size_t count_ = 0;
};

}  // namespace

FileConditions::FileConditions(const base::Settings& settings, store::CheckpointId checkpoint,
                               Viewpoint viewpoint)
    : settings_(settings), checkpoint_(checkpoint), viewpoint_(viewpoint), excluded_(settings) {}

const journal::PendingChanges& FileConditions::pending() {
  if (!pending_) pending_ = journal::pending_changes(settings_.dir, checkpoint_, settings_);
  return *pending_;
}

// Of as much as there was at the cut.
FileConditions::Contents FileConditions::compare(const UsedFile& file, const std::string& path,
                                                 const base::Status& now) {
  const bool has_same_time = modified_at(now) == file.modified;
  if (file.checksum == 0) return has_same_time ? Contents::Same : Contents::Unknown;
  const auto [sum, is_new] = sums_.try_emplace({path, file.size});
  if (is_new) sum->second = sum_of_start(open_to_read(path).get(), file.size);
  if (sum->second == 0)
    base::fail("cannot read {}, which the job uses. Check its permissions and its disk", path);
  if (sum->second != file.checksum) return Contents::Changed;
  // A copy made without its times is not to be expected to differ between the samples.
  return file.size <= kLargestWhollySummed || has_same_time || path != file.path ? Contents::Same
                                                                                 : Contents::Unknown;
}

std::string FileConditions::output_trouble(UsedFiles& files, const UsedFile& file, const std::string& path) {
  const bool is_common_table = file.is(Trait::Appended) && !file.is(Trait::Made);
  if (path == file.path && S_ISREG(file.mode) && file.size > 0 && !is_common_table && files.is_copy()) {
    return "lies outside the directory that was copied, so it is the original job's";
  }
  const std::optional<base::Status> now = present_status(file, path);
  // An empty file is a signal or a lock, and removing it is how it is used.
  const bool is_marker = S_ISREG(file.mode) && file.size == 0 && !file.is(Trait::Held);
  if (!now) return is_marker || pending().brings_back(path) ? "" : "is missing";
  if (!S_ISREG(file.mode) || file.is(Trait::Unexamined) || file.is_untouched(*now) || is_control_file(file))
    return {};
  if (size_of(*now) < file.size) {
    if ((is_common_table && keeps_own_lines(file, path)) || pending().brings_back(path) ||
        pending().refills(path))
      return {};
    return fmt::format("had {} bytes at the checkpoint and has only {} now", file.size, size_of(*now));
  }
  if (is_common_table || pending().touches(path) || may_have_been_in_flight(files.manifest(), path, *now))
    return {};
  if (size_of(*now) > file.size &&
      (!file.is(Trait::Appended) || (path == file.path && files.has_original()))) {
    return fmt::format("has grown from {} to {} bytes since the checkpoint, and no journal says how",
                       file.size, size_of(*now));
  }
  const bool is_rewritten = compare(file, path, *now) == Contents::Changed;
  return is_rewritten && !files.has_on_old_host(file.path, Trait::MappedToWrite)
             ? "has been rewritten since the checkpoint"
             : "";
}

std::string FileConditions::input_trouble(const UsedFile& file, const std::string& path) {
  const std::optional<base::Status> now = present_status(file, path);
  if (!now) return pending().brings_back(path) ? "" : "is missing";
  if (!S_ISREG(file.mode) || file.is_untouched(*now)) return {};
  const bool may_grow = !file.is(Trait::Held) || file.is(Trait::Appended);
  const bool fits =
      size_of(*now) == file.size || (may_grow && file.is(Trait::Reread) && size_of(*now) > file.size);
  const Contents contents = fits ? compare(file, path, *now) : Contents::Changed;
  if (contents == Contents::Same || pending().touches(path)) return {};
  return contents == Contents::Changed ? "has changed since the checkpoint"
                                       : "has been written to since the checkpoint, and may have changed";
}

FileConditions::Verdict FileConditions::judge(UsedFiles& files) {
  Verdict verdict;
  Troubles outputs;
  Troubles inputs;
  for (const UsedFile& file : files.own().files) {
    const std::string path = files.present(file.path);
    if (excluded_.contains(path) || (file.is(Trait::Local) && viewpoint_ == Viewpoint::Anywhere)) continue;
    if (file.is(Trait::Carried, Trait::Kept) ||
        (file.is(Trait::Local) && files.has_on_old_host(file.path, Trait::Carried)))
      continue;
    const std::string trouble =
        file.is_output() ? output_trouble(files, file, path) : input_trouble(file, path);
    if (trouble.empty()) continue;
    if (file.is_output()) {
      outputs.add(fmt::format("the job's output {} {}", path, trouble));
    } else if (files.has_on_old_host(file.path, Trait::MappedToWrite)) {
      continue;
    } else if (file.is(Trait::Held) ||
               (file.is(Trait::Revisited) && !file.is(Trait::SeenToChange) && !is_control_file(file))) {
      inputs.add(fmt::format("the input {}, which the job was still reading, {}", path, trouble));
    } else if (verdict.remarks.size() < kMostRemarks && !file.is(Trait::Local) &&
               (files.rank() == 0 || files.of(0).find(file.path) == nullptr)) {
      verdict.remarks.push_back(
          fmt::format("the input {} {}; the job keeps what it has read of it", path, trouble));
    }
  }
  if (!outputs.empty() && !settings_.accept.files) {
    verdict.refusal = outputs.text() +
                      ". Put it back as it was, or say where the job's own is with CKPT_PATH_MAP=old=new. To "
                      "resume with it "
                      "as it is, set CKPT_ACCEPT=files";
  } else if (!inputs.empty() && !settings_.accept.inputs) {
    verdict.refusal =
        inputs.text() +
        ". Put the old one back, or say where it is with CKPT_PATH_MAP=old=new. To read on in the new "
        "one set CKPT_ACCEPT=inputs, and to start afresh CKPT_RESTART=never";
  }
  for (const Troubles* accepted : {&outputs, &inputs}) {
    if (!accepted->empty()) verdict.remarks.push_back(accepted->text() + ", which CKPT_ACCEPT allows");
  }
  return verdict;
}

}  // namespace image
