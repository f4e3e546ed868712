// The identities of files as the application sees them.
//
// A file that was open at the cut may be another inode after the restart: a copy, or the same file as another
// host numbers it. SQLite and Fortran's runtime remember what stat showed and compare it later, so they are
// shown the old numbers. A file that really has those is shown the ones that have fallen free, so no two
// files look alike. status_of() gives the true ones.
#pragma once

#include <map>

#include "process/files/paths.hpp"

namespace process::files {

// Async-signal-safe.
FileId shown_id(FileId file);

// By true identity. Only while the process has one thread.
void show_ids(std::map<FileId, FileId> shown);

}  // namespace process::files
