#pragma once

#include <string>

namespace pirogue {

/// The hash that the linker gave to the loaded library that holds `address`, in hexadecimal.
std::string build_id_at(const void* address);

}  // namespace pirogue
