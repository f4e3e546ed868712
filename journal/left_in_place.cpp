#include "journal/left_in_place.hpp"

#include <fmt/core.h>

#include "base/paths.hpp"
#include "job/journal_place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

std::string mark_path(const std::string& dir, const std::string& path) {
  const base::Status status = base::status_of(path).value_or(base::Status{});
  return fmt::format("{}/{:016x}-{}", job::JournalPlace(dir).left_in_place_dir(), store::checksum(path),
                     S_ISDIR(status.st_mode) ? 0 : base::modified_at(status));
}

}  // namespace

void mark_left_in_place(const std::string& dir, const std::string& path) {
  store::make_private_dir(job::JournalPlace(dir).left_in_place_dir());
  store::create_private_file(mark_path(dir, path));
}

bool claim_left_in_place(const std::string& dir, const std::string& path) {
  return ::unlink(mark_path(dir, path).c_str()) == 0;
}

}  // namespace journal
