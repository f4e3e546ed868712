#include "journal/leftovers.hpp"

#include <fmt/core.h>

#include "base/paths.hpp"
#include "job/place.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

std::string leftover_mark(const std::string& dir, const std::string& path) {
  const base::Status status = base::status_of(path).value_or(base::Status{});
  return fmt::format("{}/{:016x}-{}", leftovers_dir(dir), store::checksum(path),
                     S_ISDIR(status.st_mode) ? 0 : base::modified_at(status));
}

}  // namespace

std::string leftovers_dir(const std::string& dir) { return job::Place(dir).file("leftovers"); }

void mark_leftover(const std::string& dir, const std::string& path) {
  store::make_private_dir(leftovers_dir(dir));
  store::create_private_file(leftover_mark(dir, path));
}

bool claim_leftover(const std::string& dir, const std::string& path) {
  return ::unlink(leftover_mark(dir, path).c_str()) == 0;
}

}  // namespace journal
