#pragma once

#include "support/error.h"

namespace pirogue::runtime {

/// A kernel does not take the shapes of its inputs. The message has them as the passes left them.
class ShapeError : public Error {
 public:
  using Error::Error;
};

}  // namespace pirogue::runtime
