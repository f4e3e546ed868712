#include "process/thread_state.hpp"

namespace process {

constinit thread_local Where where = Where::Application;
constinit std::atomic<bool> parking_wanted{false};

}  // namespace process
