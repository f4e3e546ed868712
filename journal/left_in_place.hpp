// What a rollback leaves in place although the job will make it again.
//
// That is a directory of the job's in which others have put files. After a crash of a host it is also a new
// file that has no record: it is the job's only if the job comes to create it, and is set aside at that
// moment.
#pragma once

#include <string>

namespace journal {

// Throws base::Error.
void mark_left_in_place(const std::string& dir, const std::string& path);

// True for one caller, if `path` is marked and, unless it is a directory, has not changed since.
bool claim_left_in_place(const std::string& dir, const std::string& path);

}  // namespace journal
