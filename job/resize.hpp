// How `ckptpmpi resize`, `ckptpmpi run` and a malleable job speak to each other: through three files.
#pragma once

#include <optional>
#include <string>

namespace job {

// `run` holds a Lock on this while it is able to relaunch the job at another size.
std::string supervisor_dir(const std::string& dir);

void request_resize(const std::string& dir, int ranks);
std::optional<int> requested_ranks(const std::string& dir);
void withdraw_resize(const std::string& dir);

// The job notes that it has been told to stop, so that `run` can tell its exit from an end or a crash.
void note_stopping(const std::string& dir);
bool take_stopping_note(const std::string& dir);

}  // namespace job
