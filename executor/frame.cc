#include "executor/frame.h"

namespace pirogue {

void Buffer::grow(size_t bytes) {
  // The old memory goes first, so that the two are never held together.
  memory_.reset();
  memory_ = allocate_bytes(bytes);
  capacity_ = bytes;
}

}  // namespace pirogue
