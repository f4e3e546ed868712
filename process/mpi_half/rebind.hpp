// Binds a loaded library's imports to other definitions than the loader chose.
#pragma once

#include <functional>
#include <span>

#include "platform/elf.hpp"

namespace process {

// Each symbol is bound to the address that `choose` gives for it, unless that is 0.
void rebind(const platform::Library& library,
            const std::function<std::uintptr_t(const platform::Symbol& symbol)>& choose);

// Each symbol that is `wanted`, and that one of `definers` has, is bound to the first of those.
void rebind(const platform::Library& library, std::span<const platform::Library> definers,
            bool (*wanted)(const platform::Symbol& symbol, std::string_view name));

}  // namespace process
