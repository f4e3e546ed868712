// Which of a set's commits this job may restore, and whether its own may take their place. For the set's
// rank 0; everything throws base::Error if the directory cannot be read.
//
// Unfinished commits are this job's: the launch would have been refused otherwise. What a finished job has
// left is for another program to read, and for the same command to go on from. The same program with other
// inputs is a new computation, and gets nothing.
#pragma once

#include <string>
#include <vector>

#include "job/data_sets.hpp"

namespace malleable {

struct Inheritance {
  std::vector<job::Commit> commits;  // to try, in order
  std::string withheld;              // if a finished job's are left out: how this one differs from it
};

Inheritance inheritance_of(const std::string& set);

// Whether the set holds work that a job which has not restored it would destroy by a commit.
bool holds_unfinished_work(const std::string& set);

}  // namespace malleable
