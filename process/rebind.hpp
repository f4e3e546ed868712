// Binds a loaded library's imports to other definitions than the loader chose.
#pragma once

#include <functional>
#include <span>

#include "process/library.hpp"

namespace process {

// Each symbol is bound to the address that `choose` gives for it, unless that is 0.
void rebind(const Library& library, const std::function<std::uintptr_t(const Symbol& symbol)>& choose);

// Each symbol that is `wanted`, and that one of `definers` has, is bound to the first of those.
void rebind(const Library& library, std::span<const Library> definers,
            bool (*wanted)(const Symbol& symbol, std::string_view name));

}  // namespace process
