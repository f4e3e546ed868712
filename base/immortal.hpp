#pragma once

namespace base {

// The one T for `Tag`, made at first use and never destroyed: MPI may be called before main and from exit
// handlers. Give each use a tag of its own, as in immortal<std::vector<int>, struct Waiting>().
template <class T, class Tag = T>
T& immortal() {
  static T* const instance = new T();
  return *instance;
}

}  // namespace base
