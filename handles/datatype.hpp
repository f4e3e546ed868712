// A derived datatype. Making one costs only a slot: its recipe is read from MPI at the first checkpoint that
// finds it alive. The real type lasts until no request needs it, however early the application frees it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "handles/attributes.hpp"
#include "handles/type_recipe.hpp"

namespace handles {

// What the application hangs on a datatype, predefined or not.
struct TypeLabels {
  Attributes attributes;
  std::optional<std::string> name;
};

class Datatype : public Object<Datatype, MPI_Datatype, Kind::Datatype> {
 public:
  static MPI_Datatype null() { return MPI_DATATYPE_NULL; }
  // The application's handle for a type that MPI has just returned.
  static MPI_Datatype adopt(MPI_Datatype real);
  static TypeLabels& labels(MPI_Datatype handle);
  // For a reduction function, which MPI calls with the real type. Needs no lock.
  static MPI_Datatype as_the_application_knows(MPI_Datatype real);

  explicit Datatype(MPI_Datatype type) : real(type) {}
  ~Datatype();

  // Call before giving it to a reduction of the application's.
  void introduce_to_reductions();
  // The first predefined type that it is made of.
  MPI_Datatype element_type();
  // Runs the attributes' callbacks and frees the handle.
  void free();

  void describe();
  static void forget_reductions();
  void rebuild();

  MPI_Datatype real;

 private:
  bool predefined_ = false;
  bool introduced_ = false;
  std::unique_ptr<TypeLabels> labels_;
  std::unique_ptr<TypeRecipe> recipe_;
};

}  // namespace handles
