#pragma once

#include "support/tensor.h"

namespace pirogue {

/// The processes that train one model together. Each makes the same exchanges in the same order; where one does not,
/// or has ended, that exchange and every later one fails in them all.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  /// This rank's part of the cores that it shares with others.
  virtual int threads() const = 0;

  /// The number of each rank, in their order.
  virtual Ints gather(int64_t number) = 0;
  /// Overwrites the elements with those that rank 0 has.
  virtual void broadcast(const NamedTensors& tensors) = 0;
};

}  // namespace pirogue

/// What the part for several machines defines beside `pirogue_register`. The first call waits for the other ranks.
extern "C" [[gnu::visibility("default")]] pirogue::Ranks* pirogue_ranks();
