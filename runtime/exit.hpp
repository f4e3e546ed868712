// The ways in which a rank ends.
//
// When the library ends one, it runs no exit handler and flushes no stream: what the application has buffered
// is in its image, and would otherwise be written twice.
#pragma once

#include <string_view>

namespace runtime {

// Says why the job ends, whatever CKPT_LOG is.
void report_fatal(std::string_view why);

// All ranks are ending with this status. The launcher is told so, lest it kill those that are slower.
[[noreturn]] void exit_with_peers(int status);

// The launcher is left to end the other ranks.
[[noreturn]] void exit_alone(int status);

// From now on, a rank that exits with 0 records that in the checkpoint directory.
void watch_for_success();

}  // namespace runtime
