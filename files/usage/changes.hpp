// What the rank must know of each change to a file: what to sync at the next cut, and how the job has used
// it.
//
// Its children cannot reach its memory. They add their changes to a file in the period's directory, which the
// rank reads before it needs them.
#pragma once

#include <sys/types.h>

#include <string>

namespace files {

struct State;

enum class Change : char {
  Made = 'm',
  Written = 'w',
  Appended = 'a',
  Removed = 'r',
  Renamed = 'n',  // to `other`
  Exchanged = 'x',
  Read = 'e',       // told as a program ends
  ReadInput = 'i',  // from the rank's standard input; in place of a path, '=' and the bytes in hexadecimal
};

// Once the change has succeeded. Paths are resolved ones. `inode` is of what is at `path`, or 0 if the caller
// does not know.
void note_change(State& state, Change change, const std::string& path, const std::string& other = {},
                 ino_t inode = 0) noexcept;

// For a member that is about to end. A step is skipped only while its inputs are the same.
void report_inputs(State& state) noexcept;

// Throws base::Error.
void learn_childrens_changes(State& state);
// The same, but a failure is the journal's.
void catch_up_with_children(State& state) noexcept;

}  // namespace files
