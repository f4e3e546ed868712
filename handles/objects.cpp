#include "handles/objects.hpp"

#include "handles/comm.hpp"
#include "handles/group.hpp"
#include "handles/op.hpp"

namespace handles {
namespace {

template <class... T>
void describe_all() {
  (T::for_each([](T& object) { object.describe(); }), ...);
}

template <class... T>
void rebuild_all() {
  (T::for_each([](T& object) { object.rebuild(); }), ...);
}

}  // namespace

void describe_objects() { describe_all<Comm, Group, Datatype, Info>(); }

void rebuild_objects() {
  Datatype::forget_reductions();
  rebuild_all<Group, Datatype, Op, Info>();
  Comm::rebuild_all();
}

}  // namespace handles
