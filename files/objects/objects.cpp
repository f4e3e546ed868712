#include "files/objects/objects.hpp"

#include <algorithm>

#include "files/state.hpp"

namespace files {

void note_mpi_starting(State& state) { state.objects.before_mpi = shared_areas(); }

void note_mpi_started(State& state) {
  Objects& objects = state.objects;
  const std::vector<Area> before = std::exchange(objects.before_mpi, {});
  for (const Area& area : shared_areas()) {
    if (objects.origins.of(area) == nullptr && std::ranges::count(before, area.file, &Area::file) == 0) {
      objects.origins.set(area.range.start, {Origin::Kind::Foreign, area.range.end, area.file});
    }
  }
}

void save_system_v(State& state, Saved& saved) { state.objects.system_v.save(state, saved); }
void restore_system_v(State& state, const Saved& saved) { state.objects.system_v.restore(state, saved); }

void end_meetings(State& state) {
  for (const MeetingPlace& place : std::exchange(state.objects.meetings, {})) {
    ::unlink(place.path.c_str());
    if (place.seals != 0) ::fcntl(place.file.get(), F_ADD_SEALS, place.seals);
  }
  state.objects.system_v.finish_restore();
}

void remove_system_v_objects() {
  if (is_on()) Locked()->objects.system_v.remove_all();
}

}  // namespace files
