// The directories that a launch names for temporary files, and where their contents are in the next launch.
//
// A batch system gives each allocation a $TMPDIR of its own, so the old one stands for the new one. That is
// not so for what lasts: /tmp, which everybody uses, a directory that holds the job or its checkpoints, and
// anything that is still in the old place and not in the new.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace base {

// TMPDIR, TMP, TEMP, SLURM_TMPDIR and the like.
bool names_temporary_dir(std::string_view variable);

// As NAME=/directory: those of a null-ended `environment` that are set, each followed by its form without
// symbolic links if that differs.
std::vector<std::string> temporary_dirs(const char* const* environment);

// As NAME=/directory: the variables that name a place in a directory that `mktemp -d` has made.
std::vector<std::string> random_dirs(const char* const* environment);

// From the directory of mktemp's that `before` has in it, such as an argument, to the one at the same place
// in `now`. None unless the two texts differ in just that directory's random letters and the place above it.
std::optional<PathMapping> random_successor(std::string_view before, std::string_view now);

std::string directory_in(const std::string& entry);  // of temporary_dirs()

// Whether everybody keeps files there, as in /tmp and /dev/shm.
bool is_common_dir(const std::string& directory);

// Leads from the temporary directories `before` to those `now`, as this host has them. The directories in
// `lasting` stay where they are: give the launch's working directory and CKPT_DIR.
std::vector<PathMapping> temporary_map(const std::vector<std::string>& before,
                                       const std::vector<std::string>& now,
                                       const std::vector<std::string>& lasting);

// The same for whole directories and without exceptions. An unset TMPDIR stands for /tmp.
std::vector<PathMapping> temporary_successors(const std::vector<std::string>& before,
                                              const std::vector<std::string>& now);

}  // namespace base
