// The identities of files as the application sees them.
//
// A file that was open at the cut may be another inode after the restart: a copy, or the same file as another
// host numbers it. SQLite and Fortran's runtime remember what stat showed and compare it later, so they are
// shown the old numbers. A file that really has those is shown the ones that have fallen free, so no two
// files look alike. status_of() gives the true ones.
#pragma once

#include <map>

#include "base/paths.hpp"

namespace files {

// Async-signal-safe.
base::FileId shown_id(base::FileId file);

// By true identity. Only while the process has one thread.
void show_ids(std::map<base::FileId, base::FileId> shown);

}  // namespace files
