// Binds a loaded library's imports to other definitions than the loader chose.
#pragma once

#include <span>

#include "process/library.hpp"

namespace process {

// Each symbol that is `wanted`, and that one of `definers` has, is bound to the first of those.
void rebind(const Library& library, std::span<const Library> definers,
            bool (*wanted)(const Symbol& symbol, std::string_view name));

}  // namespace process
