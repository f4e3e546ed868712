#include "job/resize.hpp"

#include <charconv>

#include "job/place.hpp"
#include "store/disk.hpp"

namespace job {
namespace {

std::string request_path(const std::string& dir) { return supervisor_dir(dir) + "/resize"; }
std::string note_path(const std::string& dir) { return Place(dir).file("stopping"); }

}  // namespace

std::string supervisor_dir(const std::string& dir) { return Place(dir).file("supervisor"); }

void request_resize(const std::string& dir, int ranks) {
  store::replace_file(request_path(dir), std::to_string(ranks));
}

std::optional<int> requested_ranks(const std::string& dir) {
  constexpr std::size_t kLongestRequest = 16;
  const std::string text = store::read_whole(request_path(dir), kLongestRequest).value_or("");
  int ranks = 0;
  std::from_chars(text.data(), text.data() + text.size(), ranks);
  if (ranks <= 0) return std::nullopt;
  return ranks;
}

void withdraw_resize(const std::string& dir) { ::unlink(request_path(dir).c_str()); }

void note_stopping(const std::string& dir) { store::replace_file(note_path(dir), ""); }

bool take_stopping_note(const std::string& dir) { return ::unlink(note_path(dir).c_str()) == 0; }

}  // namespace job
