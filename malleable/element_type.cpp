#include "malleable/element_type.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <initializer_list>
#include <vector>

#include "malleable/group.hpp"
#include "store/checksum.hpp"

namespace malleable {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{16} << 20;

// A polynomial hash of a sequence, modulo a prime, so that sequences can be joined and repeated cheaply.
struct Signature {
  static constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61) - 1;
  static constexpr std::uint64_t kBase = 0x1234'5678'9abc'def1;

  static std::uint64_t product(std::uint64_t a, std::uint64_t b) {
    return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b % kPrime);
  }
  static Signature of(std::string_view kind, MPI_Count size) {
    return {store::checksum(fmt::format("{} {}", kind, size)) % kPrime, kBase};
  }
  Signature then(const Signature& next) const {
    return {(product(value, next.shift) + next.value) % kPrime, product(shift, next.shift)};
  }
  Signature times(MPI_Count count) const {
    Signature result;
    for (Signature power = *this; count > 0; count /= 2, power = power.then(power)) {
      if (count % 2 != 0) result = result.then(power);
    }
    return result;
  }

  std::uint64_t value = 0;
  std::uint64_t shift = 1;
};

MPI_Count size_of(MPI_Datatype type) {
  MPI_Count size = 0;
  MPI_Type_size_x(type, &size);
  return size;
}

// Types of one kind and size count as the same, so that C and Fortran can share data.
Signature named_signature(MPI_Datatype type) {
  const auto among = [type](std::initializer_list<MPI_Datatype> types) {
    return std::ranges::find(types, type) != types.end();
  };
  const MPI_Count size = size_of(type);
  if (among({MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
             MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_INTEGER1,
             MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8})) {
    return Signature::of("integer", size);
  }
  if (among({MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG,
             MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T})) {
    return Signature::of("unsigned", size);
  }
  if (among({MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_REAL4, MPI_REAL8})) {
    return Signature::of("real", size);
  }
  if (among({MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
             MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX,
             MPI_COMPLEX8, MPI_COMPLEX16})) {
    return Signature::of("complex", size);
  }
  if (among({MPI_CHAR, MPI_CHARACTER})) return Signature::of("character", size);
  if (among({MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL})) return Signature::of("logical", size);
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  MPI_Type_get_name(type, name.data(), &length);
  return Signature::of(name.data(), size);
}

struct Recipe {
  int combiner = MPI_COMBINER_NAMED;
  std::vector<MPI_Count> numbers;  // of a struct: its count, then its block lengths
  std::vector<MPI_Datatype> types;
};

Recipe recipe_of(MPI_Datatype type) {
  Recipe recipe;
#if MPI_VERSION >= 4
  std::array<MPI_Count, 4> counts{};
  auto& [integer_count, address_count, large_count, type_count] = counts;
  MPI_Type_get_envelope_c(type, &integer_count, &address_count, &large_count, &type_count, &recipe.combiner);
  recipe.numbers.resize(static_cast<std::size_t>(large_count));
#else
  std::array<int, 3> counts{};
  auto& [integer_count, address_count, type_count] = counts;
  MPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &recipe.combiner);
#endif
  if (type_count == 0) return recipe;
  std::vector<int> integers(static_cast<std::size_t>(integer_count));
  std::vector<MPI_Aint> addresses(static_cast<std::size_t>(address_count));
  recipe.types.resize(static_cast<std::size_t>(type_count));
#if MPI_VERSION >= 4
  MPI_Type_get_contents_c(type, integer_count, address_count, large_count, type_count, integers.data(),
                          addresses.data(), recipe.numbers.data(), recipe.types.data());
#else
  MPI_Type_get_contents(type, integer_count, address_count, type_count, integers.data(), addresses.data(),
                        recipe.types.data());
#endif
  if (recipe.numbers.empty()) recipe.numbers.assign(integers.begin(), integers.end());
  return recipe;
}

// `owned`: the type came out of a recipe, and is freed here unless it is predefined.
Signature signature_of(MPI_Datatype type, bool owned) {
  const Recipe recipe = recipe_of(type);
  if (recipe.combiner == MPI_COMBINER_NAMED) return named_signature(type);
  if (recipe.combiner == MPI_COMBINER_F90_INTEGER) return Signature::of("integer", size_of(type));
  if (recipe.combiner == MPI_COMBINER_F90_REAL) return Signature::of("real", size_of(type));
  if (recipe.combiner == MPI_COMBINER_F90_COMPLEX) return Signature::of("complex", size_of(type));
  Signature signature;
  for (std::size_t part = 0; part < recipe.types.size(); ++part) {
    const MPI_Count part_size = size_of(recipe.types[part]);
    const MPI_Count repeats = recipe.combiner == MPI_COMBINER_STRUCT
                                  ? recipe.numbers[part + 1]
                                  : size_of(type) / std::max<MPI_Count>(part_size, 1);
    signature = signature.then(signature_of(recipe.types[part], true).times(repeats));
  }
  if (owned) MPI_Type_free(&type);
  return signature;
}

// Plain pointer arithmetic is undefined on MPI_BOTTOM.
void* displaced(const void* buffer, MPI_Count bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<std::intptr_t>(buffer) + bytes);
}

}  // namespace

ElementType::ElementType(MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL) throw Failure{CKPT_DATA_ERR_ARGUMENT, "the type is MPI_DATATYPE_NULL"};
  size_ = size_of(type);
  MPI_Count true_extent = 0;
  MPI_Type_get_extent_x(type, &lower_bound_, &extent_);
  MPI_Type_get_true_extent_x(type, &lower_bound_, &true_extent);
  if (size_ < 0 || size_ > INT_MAX) throw Failure{CKPT_DATA_ERR_ARGUMENT, "one element is larger than 2 GiB"};
  signature_ = signature_of(type, false).value;
  MPI_Type_dup(type, &type_);
  MPI_Type_commit(&type_);
  dense_ = size_ == 0 || (size_ == extent_ && size_ == true_extent && packs_unchanged());
}

// A type without gaps may still put its parts in another order.
bool ElementType::packs_unchanged() const {
  std::vector<std::uint64_t> element(static_cast<std::size_t>(size_) / sizeof(std::uint64_t) + 1);
  for (std::size_t word = 0; word < element.size(); ++word)
    element[word] = store::checksum(std::as_bytes(std::span(&word, 1)));
  std::vector<std::byte> packed(static_cast<std::size_t>(size_));
  pack(displaced(element.data(), -lower_bound_), packed);
  return std::memcmp(element.data(), packed.data(), packed.size()) == 0;
}

// MPI_Pack counts in int.
template <class Move>
void ElementType::in_batches(std::size_t bytes, Move move) const {
  const auto size = static_cast<std::size_t>(size_);
  const std::size_t batch = std::max<std::size_t>(kBatchBytes / size, 1);
  for (std::size_t first = 0; first < bytes / size; first += batch) {
    const std::size_t count = std::min(batch, bytes / size - first);
    move(static_cast<MPI_Count>(first) * extent_, static_cast<int>(count), first * size,
         static_cast<int>(count * size));
  }
}

void ElementType::pack(const void* buffer, std::span<std::byte> packed) const {
  if (packed.empty()) return;
  if (dense_) {
    std::memcpy(packed.data(), displaced(buffer, lower_bound_), packed.size());
    return;
  }
  in_batches(packed.size(), [&](MPI_Count displacement, int count, std::size_t offset, int bytes) {
    int position = 0;
    MPI_Pack(displaced(buffer, displacement), count, type_, &packed[offset], bytes, &position, MPI_COMM_SELF);
  });
}

void ElementType::unpack(std::span<const std::byte> packed, void* buffer) const {
  if (packed.empty()) return;
  if (dense_) {
    std::memcpy(displaced(buffer, lower_bound_), packed.data(), packed.size());
    return;
  }
  in_batches(packed.size(), [&](MPI_Count displacement, int count, std::size_t offset, int bytes) {
    int position = 0;
    MPI_Unpack(&packed[offset], bytes, &position, displaced(buffer, displacement), count, type_,
               MPI_COMM_SELF);
  });
}

}  // namespace malleable
