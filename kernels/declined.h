#pragma once

#include <stdexcept>

namespace pirogue {

/// Thrown while a kernel is prepared, with the reason that it cannot take a signature. That stands for a null
/// launch. It is not an `Error`, so that a real failure is never taken for one.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace pirogue
