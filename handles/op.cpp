#include "handles/op.hpp"

#include <array>

#include "process/threads/thread_state.hpp"

namespace handles {
namespace {

// MPI passes a reduction function no context, so each distinct function that is in use has a trampoline.
constexpr std::size_t kTrampolines = 1024;

struct Target {
  Op::Function function;
  std::size_t users = 0;
};

// Interposer state: what each trampoline calls.
constinit std::array<Target, kTrampolines> targets{};

[[gnu::noinline]] void reduce(void* in, void* inout, const int* length, const MPI_Datatype* real_type,
                              std::size_t trampoline) {
  const Op::Function function = targets[trampoline].function;
  const MPI_Datatype type = Datatype::as_the_application_knows(*real_type);
  const process::ScopedWhere callback(process::Where::Callback);
  function.invoke(function.code, in, inout, *length, type);
}

// Not a lambda, whose name would hold every index and take megabytes in all.
template <std::size_t Index>
void trampoline(void* in, void* inout, int* length, MPI_Datatype* type) {
  reduce(in, inout, length, type, Index);
}

template <std::size_t... Index>
constexpr std::array<MPI_User_function*, kTrampolines> make_trampolines(std::index_sequence<Index...>) {
  return {&trampoline<Index>...};
}

constexpr auto kEntries = make_trampolines(std::make_index_sequence<kTrampolines>());

std::size_t take_trampoline(Op::Function function) {
  if (function.code == nullptr) fail(MPI_ERR_ARG);
  auto* target = std::ranges::find(targets, function, &Target::function);
  if (target == targets.end()) target = std::ranges::find(targets, std::size_t{0}, &Target::users);
  if (target == targets.end()) fail(MPI_ERR_NO_MEM);
  target->function = function;
  ++target->users;
  return target - targets.begin();
}

}  // namespace

MPI_Op Op::make(Function function, bool commutes) {
  auto op = Ref<Op>::adopt(create(take_trampoline(function), commutes));
  op->rebuild();
  return op.disown().handle();
}

const Op::Function& Op::function() const { return targets[trampoline_].function; }

void Op::set_function(Function function) {
  --targets[std::exchange(trampoline_, take_trampoline(function))].users;
  check(mpi.Op_free(&real));
  rebuild();
}

Op::~Op() {
  if (real != MPI_OP_NULL) mpi.Op_free(&real);
  --targets[trampoline_].users;
}

void Op::rebuild() { check(mpi.Op_create(kEntries[trampoline_], commutes_ ? 1 : 0, &real)); }

}  // namespace handles
