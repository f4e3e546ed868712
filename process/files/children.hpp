// The programs that a rank starts, and those that they start.
//
// The library is put into each of them, where it only records their changes to files in the rank's journal.
#pragma once

namespace process::files {

// Whether a rank has started this program, directly or not. Valid from the library's constructor on.
bool is_child_program();

}  // namespace process::files
