#pragma once

#include "support/files.h"

namespace pirogue {

/// A library that is never unloaded, since its threads and static objects may outlive any user.
class SharedLibrary {
 public:
  /// A name without a slash is looked for where the system's loader looks. Fails with the loader's reason.
  explicit SharedLibrary(const Path& path);

  /// Null if it does not define `name`.
  template <class FunctionPointer>
  FunctionPointer find(const char* name) const {
    return reinterpret_cast<FunctionPointer>(find_symbol(name));
  }

 private:
  void* find_symbol(const char* name) const;

  void* handle_;
};

/// Fails unless `bytes` are a whole library. The system's loader would crash on one that is cut short.
void check_shared_library(std::string_view bytes);

/// The file of the loaded library that holds `address`.
Path library_at(const void* address);

}  // namespace pirogue
