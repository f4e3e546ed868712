// How to make a datatype again: its constructor and arguments, as MPI itself reports them.
#pragma once

#include <vector>

#include "backend/mpi.hpp"

namespace handles {

// Made by MPI_Type_create_f90_*: predefined, so never freed, but not at a fixed handle.
bool is_f90_combiner(int combiner);
int combiner_of(MPI_Datatype real_type);

class TypeRecipe {
 public:
  explicit TypeRecipe(MPI_Datatype real_type);

  // A real type with the same layout. Throws base::Error if MPI lays it out otherwise.
  MPI_Datatype build() const;

  // The real handle of the first predefined type of which it has any data.
  MPI_Datatype first_element() const;

 private:
  struct Layout {
    MPI_Count size = 0;
    MPI_Count lower_bound = 0;
    MPI_Count extent = 0;
  };

  static Layout layout_of(MPI_Datatype real_type);
  int construct(const MPI_Datatype* parts, MPI_Datatype* made) const;
  int construct_large(const MPI_Datatype* parts, MPI_Datatype* made) const;
  void discard(MPI_Datatype real_type) const;

  int combiner_ = MPI_COMBINER_NAMED;
  MPI_Datatype named_{};
  Layout layout_;
  std::vector<int> integers_;
  std::vector<MPI_Aint> addresses_;
  std::vector<MPI_Count> large_counts_;
  std::vector<TypeRecipe> parts_;
};

}  // namespace handles
