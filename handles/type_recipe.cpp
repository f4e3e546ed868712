#include "handles/type_recipe.hpp"

#include "handles/failure.hpp"

namespace handles {
namespace {

struct Envelope {
  MPI_Count integers = 0;
  MPI_Count addresses = 0;
  MPI_Count large_counts = 0;
  MPI_Count parts = 0;
  int combiner = MPI_COMBINER_NAMED;
};

// Only the large queries decode what a constructor with large counts has made.
Envelope envelope_of(MPI_Datatype real_type) {
  Envelope found;
#ifdef CKPT_HAS_Type_get_contents_c
  check(mpi.Type_get_envelope_c(real_type, &found.integers, &found.addresses, &found.large_counts,
                                &found.parts, &found.combiner));
#else
  int integers = 0;
  int addresses = 0;
  int parts = 0;
  check(mpi.Type_get_envelope(real_type, &integers, &addresses, &parts, &found.combiner));
  found = {integers, addresses, 0, parts, found.combiner};
#endif
  return found;
}

}  // namespace

bool is_f90_combiner(int combiner) {
  return combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX ||
         combiner == MPI_COMBINER_F90_INTEGER;
}

int combiner_of(MPI_Datatype real_type) {
  return real_type == MPI_DATATYPE_NULL ? MPI_COMBINER_NAMED : envelope_of(real_type).combiner;
}

TypeRecipe::TypeRecipe(MPI_Datatype real_type) : combiner_(combiner_of(real_type)) {
  if (combiner_ == MPI_COMBINER_NAMED) {
    named_ = real_type;
    return;
  }
  layout_ = layout_of(real_type);
  const Envelope sizes = envelope_of(real_type);
  integers_.resize(sizes.integers);
  addresses_.resize(sizes.addresses);
  large_counts_.resize(sizes.large_counts);
  std::vector<MPI_Datatype> parts(sizes.parts);
#ifdef CKPT_HAS_Type_get_contents_c
  check(mpi.Type_get_contents_c(real_type, sizes.integers, sizes.addresses, sizes.large_counts, sizes.parts,
                                integers_.data(), addresses_.data(), large_counts_.data(), parts.data()));
#else
  check(mpi.Type_get_contents(real_type, static_cast<int>(sizes.integers), static_cast<int>(sizes.addresses),
                              static_cast<int>(sizes.parts), integers_.data(), addresses_.data(),
                              parts.data()));
#endif
  parts_.reserve(parts.size());
  for (MPI_Datatype part : parts) parts_.emplace_back(part).discard(part);
}

TypeRecipe::Layout TypeRecipe::layout_of(MPI_Datatype real_type) {
  Layout layout;
  check(mpi.Type_size_x(real_type, &layout.size));
  check(mpi.Type_get_extent_x(real_type, &layout.lower_bound, &layout.extent));
  return layout;
}

void TypeRecipe::discard(MPI_Datatype real_type) const {
  if (combiner_ != MPI_COMBINER_NAMED && !is_f90_combiner(combiner_)) check(mpi.Type_free(&real_type));
}

MPI_Datatype TypeRecipe::first_element() const {
  if (combiner_ == MPI_COMBINER_NAMED || is_f90_combiner(combiner_)) return build();
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const TypeRecipe& part = parts_[i];
    // A structure's arguments begin with the number of its blocks, and then their lengths.
    const bool is_unused = combiner_ == MPI_COMBINER_STRUCT &&
                           (large_counts_.empty() ? integers_[i + 1] : large_counts_[i + 1]) == 0;
    if (is_unused) continue;
    const Layout layout = part.combiner_ == MPI_COMBINER_NAMED ? layout_of(part.named_) : part.layout_;
    if (layout.size != 0) return part.first_element();
  }
  return MPI_BYTE;
}

MPI_Datatype TypeRecipe::build() const {
  if (combiner_ == MPI_COMBINER_NAMED) return named_;
  std::vector<MPI_Datatype> parts;
  parts.reserve(parts_.size());
  for (const TypeRecipe& part : parts_) parts.push_back(part.build());
  MPI_Datatype made = MPI_DATATYPE_NULL;
  const int code =
      large_counts_.empty() ? construct(parts.data(), &made) : construct_large(parts.data(), &made);
  if (code == MPI_ERR_COUNT && !large_counts_.empty()) {
    base::fail(
        "a datatype has a count that needs MPI_Type_contiguous_c or its kin, which this MPI lacks. Restart "
        "under the MPI that the job came from");
  }
  check(code);
  for (std::size_t i = 0; i < parts.size(); ++i) parts_[i].discard(parts[i]);

  const Layout layout = layout_of(made);
  if (layout.size != layout_.size) {
    base::fail("a datatype had {} bytes at the checkpoint, and this MPI gives it {}", layout_.size,
               layout.size);
  }
  // MPIs differ in how they pad a structure and where they put the bounds of an empty type.
  if (layout.lower_bound != layout_.lower_bound || layout.extent != layout_.extent) {
    MPI_Datatype unpadded = made;
    check(mpi.Type_create_resized(unpadded, layout_.lower_bound, layout_.extent, &made));
    discard(unpadded);
  }
  return made;
}

int TypeRecipe::construct(const MPI_Datatype* parts, MPI_Datatype* made) const {
  const int* const i = integers_.data();
  const MPI_Aint* const a = addresses_.data();
  const std::ptrdiff_t n = integers_.empty() ? 0 : i[combiner_ == MPI_COMBINER_DARRAY ? 2 : 0];
  switch (combiner_) {
    case MPI_COMBINER_DUP:
      return mpi.Type_dup(parts[0], made);
    case MPI_COMBINER_CONTIGUOUS:
      return mpi.Type_contiguous(i[0], parts[0], made);
    case MPI_COMBINER_VECTOR:
      return mpi.Type_vector(i[0], i[1], i[2], parts[0], made);
    case MPI_COMBINER_HVECTOR:
      return mpi.Type_create_hvector(i[0], i[1], a[0], parts[0], made);
    case MPI_COMBINER_INDEXED:
      return mpi.Type_indexed(i[0], i + 1, i + 1 + n, parts[0], made);
    case MPI_COMBINER_HINDEXED:
      return mpi.Type_create_hindexed(i[0], i + 1, a, parts[0], made);
    case MPI_COMBINER_INDEXED_BLOCK:
      return mpi.Type_create_indexed_block(i[0], i[1], i + 2, parts[0], made);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return mpi.Type_create_hindexed_block(i[0], i[1], a, parts[0], made);
    case MPI_COMBINER_STRUCT:
      return mpi.Type_create_struct(i[0], i + 1, a, parts, made);
    case MPI_COMBINER_SUBARRAY:
      return mpi.Type_create_subarray(i[0], i + 1, i + 1 + n, i + 1 + 2 * n, i[1 + 3 * n], parts[0], made);
    case MPI_COMBINER_DARRAY:
      return mpi.Type_create_darray(i[0], i[1], i[2], i + 3, i + 3 + n, i + 3 + 2 * n, i + 3 + 3 * n,
                                    i[3 + 4 * n], parts[0], made);
    case MPI_COMBINER_RESIZED:
      return mpi.Type_create_resized(parts[0], a[0], a[1], made);
    case MPI_COMBINER_F90_REAL:
      return mpi.Type_create_f90_real(i[0], i[1], made);
    case MPI_COMBINER_F90_COMPLEX:
      return mpi.Type_create_f90_complex(i[0], i[1], made);
    case MPI_COMBINER_F90_INTEGER:
      return mpi.Type_create_f90_integer(i[0], made);
    default:
      return MPI_ERR_TYPE;
  }
}

int TypeRecipe::construct_large([[maybe_unused]] const MPI_Datatype* parts,
                                [[maybe_unused]] MPI_Datatype* made) const {
#ifdef CKPT_HAS_Type_get_contents_c
  const int* const i = integers_.data();
  const MPI_Count* const c = large_counts_.data();
  const std::ptrdiff_t dimensions = integers_.empty() ? 0 : i[combiner_ == MPI_COMBINER_DARRAY ? 2 : 0];
  switch (combiner_) {
    case MPI_COMBINER_CONTIGUOUS:
      return mpi.Type_contiguous_c(c[0], parts[0], made);
    case MPI_COMBINER_VECTOR:
      return mpi.Type_vector_c(c[0], c[1], c[2], parts[0], made);
    case MPI_COMBINER_HVECTOR:
      return mpi.Type_create_hvector_c(c[0], c[1], c[2], parts[0], made);
    case MPI_COMBINER_INDEXED:
      return mpi.Type_indexed_c(c[0], c + 1, c + 1 + c[0], parts[0], made);
    case MPI_COMBINER_HINDEXED:
      return mpi.Type_create_hindexed_c(c[0], c + 1, c + 1 + c[0], parts[0], made);
    case MPI_COMBINER_INDEXED_BLOCK:
      return mpi.Type_create_indexed_block_c(c[0], c[1], c + 2, parts[0], made);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return mpi.Type_create_hindexed_block_c(c[0], c[1], c + 2, parts[0], made);
    case MPI_COMBINER_STRUCT:
      return mpi.Type_create_struct_c(c[0], c + 1, c + 1 + c[0], parts, made);
    case MPI_COMBINER_SUBARRAY:
      return mpi.Type_create_subarray_c(i[0], c, c + dimensions, c + 2 * dimensions, i[1], parts[0], made);
    case MPI_COMBINER_DARRAY:
      return mpi.Type_create_darray_c(i[0], i[1], i[2], c, i + 3, i + 3 + dimensions, i + 3 + 2 * dimensions,
                                      i[3 + 3 * dimensions], parts[0], made);
    case MPI_COMBINER_RESIZED:
      return mpi.Type_create_resized_c(parts[0], c[0], c[1], made);
    default:
      break;
  }
#endif
  return MPI_ERR_TYPE;
}

}  // namespace handles
