#include "pmpi/bodies/windows.hpp"

#include <bit>
#include <cstdlib>

#include "pmpi/entry/names.hpp"

namespace pmpi::body {
namespace {

constexpr std::size_t kLeastAlignment = 64;

// A window starts with all the hints that it knows, and does not report others.
void update_hints(handles::Hints& known, MPI_Info info) {
  for (const auto& [key, value] : hints_of(info)) {
    const auto hint = std::ranges::find(known, key, &handles::Hints::value_type::first);
    if (hint != known.end()) hint->second = value;
  }
}

using handles::Exposure;

std::size_t alignment_asked(const handles::Hints& hints) {
  const auto hint =
      std::ranges::find(hints, "mpi_minimum_memory_alignment", &handles::Hints::value_type::first);
  constexpr unsigned long kLargest = 1UL << 40;
  return hint == hints.end()
             ? 1
             : std::bit_ceil(std::min(kLargest, std::strtoul(hint->second.c_str(), nullptr, 10)));
}

// Returns this rank's base.
void* make_window(int flavor, void* base, Exposure::Part part, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  Comm& parent = Comm::at(comm);
  required(win) = MPI_WIN_NULL;
  if (parent.remote_size != 0) fail(MPI_ERR_COMM);
  if (part.size < 0) fail(MPI_ERR_SIZE);
  if (part.unit <= 0) fail(MPI_ERR_DISP);
  // One collective as far as the gate knows: there is no safe point from here on.
  auto made = Ref<Win>::adopt(Win::create(duplicate_of(parent, "a window")));
  made->hints = {{"no_locks", "false"},
                 {"alloc_shared_noncontig", "false"},
                 {"accumulate_ordering", "rar,raw,war,waw"},
                 {"accumulate_ops", "same_op_no_op"},
                 {"same_size", "false"},
                 {"same_disp_unit", "false"}};
  update_hints(made->hints, info);
  const bool may_leave_gaps =
      std::ranges::count(made->hints, handles::Hints::value_type("alloc_shared_noncontig", "true")) != 0;
  if (flavor != MPI_WIN_FLAVOR_SHARED || may_leave_gaps) {
    part.alignment = static_cast<MPI_Aint>(std::max(kLeastAlignment, alignment_asked(hints_of(info))));
  }
  natively([&] {
    made->data = std::make_unique<Exposure>(*made->comm, flavor, base, part);
    made->lock_words = std::make_unique<Exposure>(*made->comm, MPI_WIN_FLAVOR_ALLOCATE, nullptr,
                                                  Exposure::Part{sizeof(std::int64_t), 1});
    return MPI_SUCCESS;
  });
  void* const own = made->data->shown_base_of(parent.rank);
  *win = hand_out(std::move(made));
  return own;
}

}  // namespace

// The application's own heap, so that it is saved with the rest.
void Alloc_mem(MPI_Aint size, MPI_Info info, void* base) {
  if (size < 0) fail(MPI_ERR_ARG);
  const std::size_t alignment = std::max(kLeastAlignment, alignment_asked(hints_of(info)));
  if (::posix_memalign(&required(static_cast<void**>(base)), alignment, size) != 0) fail(MPI_ERR_NO_MEM);
}

void Free_mem(void* base) { std::free(base); }

void Win_create(void* base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  make_window(MPI_WIN_FLAVOR_CREATE, base, {size, unit}, info, comm, win);
}

void Win_allocate(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void* base, MPI_Win* win) {
  void*& out = required(static_cast<void**>(base));
  out = make_window(MPI_WIN_FLAVOR_ALLOCATE, nullptr, {size, unit}, info, comm, win);
}

void Win_allocate_shared(MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void* base,
                         MPI_Win* win) {
  void*& out = required(static_cast<void**>(base));
  out = make_window(MPI_WIN_FLAVOR_SHARED, nullptr, {size, unit}, info, comm, win);
}

void Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  make_window(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, {}, info, comm, win);
}

void Win_free(MPI_Win* win) {
  Win& window = Win::at(required(win));
  drain::require_no_epoch(window);
  window.attributes.erase_all(win);
  drain::enter_collective(*window.comm);
  check(drain::barrier(*window.comm));
  natively([&] {
    window.lock_words->close();
    window.data->close();
    return MPI_SUCCESS;
  });
  window.free_handle(MPI_ERR_WIN);
  *win = MPI_WIN_NULL;
  Comm::collect_retired();
}

// Another kind of window shows no peer's memory, since a restart may move that peer to another host.
MPI_Aint query_shared(MPI_Win win, int rank, MPI_Aint* size, void* base) {
  const Win& window = Win::at(win);
  const Exposure& memory = *window.data;
  const bool shared = memory.flavor == MPI_WIN_FLAVOR_SHARED;
  if (rank == MPI_PROC_NULL) {
    rank = shared ? 0 : window.comm->rank;
    while (shared && rank + 1 < window.comm->size && memory.part_of(rank).size == 0) ++rank;
  }
  if (rank < 0 || rank >= window.comm->size) fail(MPI_ERR_RANK);
  const bool visible = shared || rank == window.comm->rank;
  required(size) = visible ? memory.part_of(rank).size : 0;
  required(static_cast<void**>(base)) = visible ? memory.shown_base_of(rank) : nullptr;
  return visible ? memory.part_of(rank).unit : 1;
}

void Win_get_group(MPI_Win win, MPI_Group* group) {
  MPI_Group real = MPI_GROUP_NULL;
  check(mpi.Comm_group(Win::at(win).comm->real, &real));
  required(group) = handles::Group::adopt(real);
}

void Win_get_info(MPI_Win win, MPI_Info* info) {
  required(info) = handles::Info::adopt(handles::info_of(Win::at(win).hints));
}

void Win_set_info(MPI_Win win, MPI_Info info) { update_hints(Win::at(win).hints, info); }

void Win_get_name(MPI_Win win, char* name, int* length) {
  give_text(Win::at(win).name, MPI_MAX_OBJECT_NAME, name, length);
}

void Win_set_name(MPI_Win win, const char* name) {
  Win::at(win).name = take_name(name);
  Win::at(win).comm->set_name(Win::at(win).name);
}

void Win_get_attr(MPI_Win win, int keyval, void* value, int* flag) {
  Win& window = Win::at(win);
  if (Keyval::is_virtual(keyval)) {
    give_attribute(window.attributes.find(Keyval::at(keyval, Kind::Win)), value, flag);
    return;
  }
  const bool is_base = keyval == MPI_WIN_BASE;
  handles::AttributeValue predefined(is_base ? window.data->shown_base_of(window.comm->rank)
                                             : window.predefined_attribute(keyval));
  if (!is_base && predefined.for_c() == nullptr) fail(MPI_ERR_KEYVAL);
  give_attribute(&predefined, value, flag);
}

void Win_set_attr(MPI_Win win, int keyval, void* value) {
  Win::at(win).attributes.set(&win, Keyval::at(keyval, Kind::Win), handles::AttributeValue(value));
}

void Win_delete_attr(MPI_Win win, int keyval) {
  Win::at(win).attributes.erase(&win, Keyval::at(keyval, Kind::Win));
}

}  // namespace pmpi::body
