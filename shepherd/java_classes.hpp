// As much of the class file and jar formats as it takes to find a Java program's strings.
//
// The bytes may be anything. Both functions throw base::Error where they end too early.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace shepherd {

// Its string constants, which include the fixed parts of concatenations. They point into `bytes`.
std::vector<std::string_view> strings_of_class(std::string_view bytes);

// Also those in the jars that it holds.
void for_each_class_in_jar(std::string_view bytes, const std::function<void(std::string_view)>& visit);

}  // namespace shepherd
