#pragma once

#include "handles/object.hpp"
#include "handles/world.hpp"

namespace handles {

class Group : public Object<Group, MPI_Group, Kind::Group> {
 public:
  static MPI_Group null() { return MPI_GROUP_NULL; }
  // The application's handle for a group that MPI has just returned.
  static MPI_Group adopt(MPI_Group real);

  explicit Group(MPI_Group group) : real(group) {}
  ~Group();

  void describe();
  // Before the world narrows: its ranks may then be another job's.
  void forget_members() { members_.clear(); }
  void rebuild() { real = group_of(members_); }

  MPI_Group real;

 private:
  Members members_;
};

}  // namespace handles
