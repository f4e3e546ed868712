// A reduction of the application's. MPI calls a trampoline, which marks the thread as being in a callback and
// gives the function the datatype by the handle that the application knows.
#pragma once

#include "handles/datatype.hpp"

namespace handles {

class Op : public Object<Op, MPI_Op, Kind::Op> {
 public:
  struct Function {
    // Calls `code` by the conventions of its language. `type` is the application's C handle.
    void (*invoke)(void (*code)(), void* in, void* inout, MPI_Count length, MPI_Datatype type) = nullptr;
    void (*code)() = nullptr;
    bool operator==(const Function&) const = default;
  };

  static MPI_Op null() { return MPI_OP_NULL; }
  static MPI_Op make(Function function, bool commutes);

  Op(std::size_t trampoline, bool commutes) : trampoline_(trampoline), commutes_(commutes) {}
  ~Op();

  const Function& function() const;
  // For bindings that first create an operation and then say how to call it.
  void set_function(Function function);
  void rebuild();

  MPI_Op real = MPI_OP_NULL;

 private:
  std::size_t trampoline_;
  bool commutes_;
};

// The real operation, for reducing elements of `type`.
inline MPI_Op real_op(MPI_Op op, MPI_Datatype type) {
  if (!Op::is_virtual(op)) [[likely]]
    return op;
  if (Datatype* derived = Datatype::find(type)) derived->introduce_to_reductions();
  return real_of<Op>(op);
}

}  // namespace handles
