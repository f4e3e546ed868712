#include "backend/translation/special.hpp"

#include <vector>

#include "backend/translation/collective_arrays.hpp"
#include "base/immortal.hpp"

namespace translation {
namespace {

using backend::mpi;
using backend::PeerCounts;
using Comm = Handle<Kind::Comm>;
using Type = Handle<Kind::Datatype>;

int result(int code) { return number_to_home<Kind::Error>(code); }

// ---- Reductions: the guest passes its own datatype, and no context. ----

constexpr std::size_t kReductions = 1024;  // as many as the layer above has functions
// Interposer state.
constinit std::array<std::atomic<MPI_User_function*>, kReductions> reductions{};

[[gnu::noinline]] void reduce(void* in, void* inout, int* length, const Type::Guest* type,
                              std::size_t index) {
  MPI_Datatype home = MPI_DATATYPE_NULL;
  Type::back(*type, home);
  reductions[index].load()(in, inout, length, &home);
}

template <std::size_t Index>
void reduce_with(void* in, void* inout, int* length, const Type::Guest* type) {
  reduce(in, inout, length, type, Index);
}

template <std::size_t... Index>
constexpr auto make_reducers(std::index_sequence<Index...>) {
  return std::array<decltype(&reduce_with<0>), sizeof...(Index)>{&reduce_with<Index>...};
}

int op_create(MPI_User_function* function, int commutes, MPI_Op* op) {
  static constexpr auto kReducers = make_reducers(std::make_index_sequence<kReductions>());
  for (std::size_t index = 0; index < kReductions; ++index) {
    MPI_User_function* found = nullptr;
    if (reductions[index].compare_exchange_strong(found, function) || found == function) {
      return result(call<int>(guest.Op_create, kReducers[index], commutes, one<Handle<Kind::Op>>(op).get()));
    }
  }
  return MPI_ERR_NO_MEM;
}

// ---- Datatypes: the integers of two constructors hold constants. ----

int type_get_contents(MPI_Datatype type, int /*most_integers*/, int /*most_addresses*/, int most_parts,
                      int* integers, MPI_Aint* addresses, MPI_Datatype* parts) {
  std::array<int, 3> sizes{};
  int combiner = 0;
  int code = mpi.Type_get_envelope(type, sizes.data(), &sizes[1], &sizes[2], &combiner);
  if (code != MPI_SUCCESS) return code;
  if (most_parts < sizes[2]) return MPI_ERR_ARG;
  code = call<int>(guest.Type_get_contents, Type::there(type), sizes[0], sizes[1], sizes[2], integers,
                   addresses, many<Type>(parts, sizes[2]).get());
  if (code != MPI_SUCCESS) return result(code);
  if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY) {
    Number<Kind::Order>::back(integers[sizes[0] - 1], integers[sizes[0] - 1]);
  }
  const std::ptrdiff_t dimensions = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
  for (std::ptrdiff_t at = 3 + dimensions; at < 3 + 2 * dimensions; ++at) {
    Number<Kind::Distribution>::back(integers[at], integers[at]);
    Number<Kind::DistributionArgument>::back(integers[at + dimensions], integers[at + dimensions]);
  }
  return MPI_SUCCESS;
}

#ifdef CKPT_HAS_Type_get_contents_c
// Constructors with large counts are always narrowed, so no type of the guest has any.
int type_get_envelope_c(MPI_Datatype type, MPI_Count* integers, MPI_Count* addresses, MPI_Count* large_counts,
                        MPI_Count* parts, int* combiner) {
  if (large_counts != nullptr) *large_counts = 0;
  return mpi.Type_get_envelope(type, one<Narrow>(integers).get(), one<Narrow>(addresses).get(),
                               one<Narrow>(parts).get(), combiner);
}

int type_get_contents_c(MPI_Datatype type, MPI_Count most_integers, MPI_Count most_addresses,
                        MPI_Count /*most_large_counts*/, MPI_Count most_parts, int* integers,
                        MPI_Aint* addresses, MPI_Count* /*large_counts*/, MPI_Datatype* parts) {
  return mpi.Type_get_contents(type, Narrow::there(most_integers), Narrow::there(most_addresses),
                               Narrow::there(most_parts), integers, addresses, parts);
}
#endif

// ---- Predefined attributes: some values are constants. ----

template <Kind K, int Key>
void translate_value(int keyval, void* value) {
  // Interposer state: the application keeps a pointer to it.
  static constinit int home = 0;
  if (keyval != Key) return;
  home = number_to_home<K>(**static_cast<int**>(value));
  *static_cast<int**>(value) = &home;
}

template <Kind K, void* GuestFunctions::*Function, class Object>
int get_attribute(Object object, int keyval, void* value, int* found) {
  const int code = call<int>(guest.*Function, Handle<K>::there(object), number_to_guest<Kind::Keyval>(keyval),
                             value, found);
  if (code != MPI_SUCCESS || *found == 0) return result(code);
  translate_value<Kind::Rank, MPI_HOST>(keyval, value);
  translate_value<Kind::Rank, MPI_IO>(keyval, value);
  translate_value<Kind::Flavor, MPI_WIN_CREATE_FLAVOR>(keyval, value);
  translate_value<Kind::Model, MPI_WIN_MODEL>(keyval, value);
  return MPI_SUCCESS;
}

// ---- All-to-all with a datatype for each peer. ----

template <void* GuestFunctions::*Function, PeerCounts Count(MPI_Comm), class Displacement, class... Request>
int all_to_all(const void* sent, const int* send_counts, const Displacement* send_starts,
               const MPI_Datatype* send_types, void* received, const int* receive_counts,
               const Displacement* receive_starts, const MPI_Datatype* receive_types, MPI_Comm comm,
               Request... request) {
  CollectiveArrays arrays(Count(comm), sent);
  const int code =
      call<int>(guest.*Function, buffer(sent), send_counts, send_starts, arrays.types(send_types, arrays.out),
                buffer(received), receive_counts, receive_starts, arrays.types(receive_types, arrays.in),
                Comm::there(comm), one<Handle<Kind::Request>>(request).get()...);
  if (code == MPI_SUCCESS) (arrays.keep_for(*request), ...);
  return result(code);
}

// ---- Fortran keeps the home's numbers for handles, and the home's form of a status. ----

// Interposer state.
struct FortranHandles {
  std::map<std::pair<Kind, Word>, MPI_Fint> numbers;
  std::map<std::pair<Kind, MPI_Fint>, Word> handles;
};

template <Kind K, class H>
MPI_Fint to_fortran(H handle) {
  const auto& numbers = base::immortal<FortranHandles>().numbers;
  const auto found = numbers.find({K, word_of(handle)});
  return found == numbers.end() ? -1 : found->second;
}

template <Kind K, class H>
H from_fortran(MPI_Fint number) {
  const auto& handles = base::immortal<FortranHandles>().handles;
  const auto found = handles.find({K, number});
  return from_word<H>(found == handles.end() ? dictionary->of(K).home_null : found->second);
}

// Calls `act` with the kind and the two members of the table for each pair of conversions that are functions.
template <class Act, class F = backend::Functions>
void for_each_conversion(Act act) {
  const auto of = [&]<Kind K>(auto c2f, auto f2c) { act(std::integral_constant<Kind, K>(), c2f, f2c); };
  of.template operator()<Kind::File>(&F::File_c2f, &F::File_f2c);
  if constexpr (std::is_pointer_v<backend::Home::Handle>) {
    of.template operator()<Kind::Comm>(&F::Comm_c2f, &F::Comm_f2c);
    of.template operator()<Kind::Group>(&F::Group_c2f, &F::Group_f2c);
    of.template operator()<Kind::Request>(&F::Request_c2f, &F::Request_f2c);
    of.template operator()<Kind::Message>(&F::Message_c2f, &F::Message_f2c);
    of.template operator()<Kind::Win>(&F::Win_c2f, &F::Win_f2c);
    of.template operator()<Kind::Info>(&F::Info_c2f, &F::Info_f2c);
    of.template operator()<Kind::Errhandler>(&F::Errhandler_c2f, &F::Errhandler_f2c);
    of.template operator()<Kind::Op>(&F::Op_c2f, &F::Op_f2c);
    of.template operator()<Kind::Datatype>(&F::Type_c2f, &F::Type_f2c);
  }
}

template <class From, class To>
int copy_status(const From* from, To* to) {
  if (from == nullptr || to == nullptr) return MPI_ERR_ARG;
  std::memcpy(to, from, sizeof(MPI_Status));
  return MPI_SUCCESS;
}

}  // namespace

void save_fortran_handles() {
  auto& known = base::immortal<FortranHandles>();
  const std::vector<Constant> constants = own_constants();
  for_each_conversion([&](auto kind, auto c2f, auto f2c) {
    using H = decltype((mpi.*f2c)(0));
    for (const Constant& constant : constants) {
      if (constant.kind != kind || is_absent(constant)) continue;
      const MPI_Fint number = (mpi.*c2f)(from_word<H>(constant.value));
      known.numbers[{kind, constant.value}] = number;
      known.handles[{kind, number}] = constant.value;
    }
  });
}

void add_large_type_queries([[maybe_unused]] backend::Functions& table, [[maybe_unused]] Replace replace) {
#ifdef CKPT_HAS_Type_get_contents_c
  if (replace == Replace::Missing && !backend::is_missing(table.Type_get_contents_c)) return;
  table.Type_get_envelope_c = type_get_envelope_c;
  table.Type_get_contents_c = type_get_contents_c;
#endif
}

void add_special_translations(backend::Functions& table) {
  using G = GuestFunctions;
  table.Op_create = op_create;
  table.Type_get_contents = type_get_contents;
  add_large_type_queries(table, Replace::All);
  table.Comm_get_attr = get_attribute<Kind::Comm, &G::Comm_get_attr>;
  table.Win_get_attr = get_attribute<Kind::Win, &G::Win_get_attr>;
  table.Alltoallw = all_to_all<&G::Alltoallw, peers_of>;
  table.Ialltoallw = all_to_all<&G::Ialltoallw, peers_of>;
  table.Neighbor_alltoallw = all_to_all<&G::Neighbor_alltoallw, backend::neighbours_of>;
  table.Ineighbor_alltoallw = all_to_all<&G::Ineighbor_alltoallw, backend::neighbours_of>;
  for_each_conversion([&](auto kind, auto c2f, auto f2c) {
    using H = decltype((table.*f2c)(0));
    table.*c2f = to_fortran<decltype(kind)::value, H>;
    table.*f2c = from_fortran<decltype(kind)::value, H>;
  });
  table.Status_c2f = copy_status;
  table.Status_f2c = copy_status;
#ifdef CKPT_HAS_Status_c2f08
  table.Status_c2f08 = copy_status;
  table.Status_f082c = copy_status;
  table.Status_f082f = copy_status;
  table.Status_f2f08 = copy_status;
#endif
}

}  // namespace translation
