// Reads that fail although the stored bytes may be whole: an outage of the file system, a stale handle, no
// descriptors or memory left, or missing permissions. None of these is damage, so none may make a restart
// pass a checkpoint over.
#pragma once

#include <algorithm>
#include <cerrno>
#include <string>
#include <string_view>
#include <thread>

#include "base/error.hpp"
#include "base/patience.hpp"

namespace store {

class Unreadable : public base::Error {
 public:
  Unreadable(std::string_view path, int number);
  bool may_pass() const { return may_pass_; }

 private:
  bool may_pass_;
};

// For a call on `path` that has just failed. Throws Unreadable, or a plain base::Error if errno says that the
// file is missing or of the wrong kind.
[[noreturn]] void fail_to_read(std::string_view path);

inline constexpr base::Seconds kLongestOutage{10};

inline base::Seconds pause_after(base::Patience& patience) {
  return std::clamp(patience.used() / 4, base::Seconds(0.01), base::Seconds(0.5));
}

// Calls `read`, and again for as long as it throws an Unreadable that may pass, up to kLongestOutage.
template <class Read>
auto through_outage(const Read& read) {
  for (base::Patience patience(kLongestOutage);;) {
    try {
      return read();
    } catch (const Unreadable& error) {
      if (!error.may_pass() || patience.has_run_out()) throw;
    }
    std::this_thread::sleep_for(pause_after(patience));
  }
}

// Whether a call that has failed with this errno may work again by itself.
bool is_outage(int number);

// The same for a step that also writes and can be repeated, and that leaves errno set when it throws.
template <class Step>
auto write_through_outage(const Step& step) {
  for (base::Patience patience(kLongestOutage);;) {
    try {
      return step();
    } catch (const base::Error&) {
      if (!is_outage(errno) || patience.has_run_out()) throw;
    }
    std::this_thread::sleep_for(pause_after(patience));
  }
}

// For a file whose absence means something. Throws Unreadable where exists() would say no.
bool is_present(const std::string& path);

}  // namespace store
