#include "handles/datatype.hpp"

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/immortal.hpp"

namespace handles {
namespace {

// Interposer state. Has a lock of its own, since reductions run inside native calls, where the layer's is let
// go.
struct ReducedTypes {
  std::mutex mutex;
  std::unordered_map<MPI_Datatype, MPI_Datatype> by_real;
};

// Interposer state: lets a reduction skip that lock while no derived type has been used in one.
constinit std::atomic<bool> any_reduced = false;

// Interposer state: the types that are never freed.
struct PredefinedTypes {
  std::vector<Datatype*> of_f90;
  std::map<MPI_Datatype, TypeLabels> labels;
};

}  // namespace

MPI_Datatype Datatype::adopt(MPI_Datatype real) {
  const int combiner = combiner_of(real);
  if (combiner == MPI_COMBINER_NAMED) return real;
  if (!is_f90_combiner(combiner)) return create(real).handle();

  auto& f90_types = base::immortal<PredefinedTypes>().of_f90;
  const auto known = std::ranges::find(f90_types, real, &Datatype::real);
  if (known != f90_types.end()) return (*known)->handle();
  Datatype& type = *f90_types.emplace_back(&create(real));
  type.predefined_ = true;
  return type.handle();
}

TypeLabels& Datatype::labels(MPI_Datatype handle) {
  if (Datatype* type = find(handle)) {
    if (!type->labels_) type->labels_ = std::make_unique<TypeLabels>();
    return *type->labels_;
  }
  if (is_virtual(handle) || handle == MPI_DATATYPE_NULL) fail(MPI_ERR_TYPE);
  return base::immortal<PredefinedTypes>().labels[handle];
}

MPI_Datatype Datatype::as_the_application_knows(MPI_Datatype real) {
  if (!any_reduced.load(std::memory_order_acquire)) return real;
  auto& reduced = base::immortal<ReducedTypes>();
  const std::lock_guard lock(reduced.mutex);
  const auto found = reduced.by_real.find(real);
  return found == reduced.by_real.end() ? real : found->second;
}

Datatype::~Datatype() {
  if (introduced_) {
    auto& reduced = base::immortal<ReducedTypes>();
    const std::lock_guard lock(reduced.mutex);
    reduced.by_real.erase(real);
  }
  mpi.Type_free(&real);
}

void Datatype::introduce_to_reductions() {
  if (introduced_) return;
  auto& reduced = base::immortal<ReducedTypes>();
  const std::lock_guard lock(reduced.mutex);
  reduced.by_real[real] = handle();
  introduced_ = true;
  any_reduced.store(true, std::memory_order_release);
}

void Datatype::free() {
  if (predefined_ || handle_freed()) fail(MPI_ERR_TYPE);
  const MPI_Datatype own = handle();
  if (labels_) labels_->attributes.erase_all(&own);
  free_handle(MPI_ERR_TYPE);
}

MPI_Datatype Datatype::element_type() {
  describe();
  return recipe_->first_element();
}

void Datatype::describe() {
  if (!recipe_) recipe_ = std::make_unique<TypeRecipe>(real);
}

void Datatype::forget_reductions() { base::immortal<ReducedTypes>().by_real.clear(); }

// Committing a type that the application has not changes nothing that a correct program can see.
void Datatype::rebuild() {
  real = recipe_->build();
  introduced_ = false;
  if (!predefined_) check(mpi.Type_commit(&real));
}

}  // namespace handles
