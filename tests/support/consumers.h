#pragma once

#include <map>
#include <memory>

#include "pir/program.h"

namespace pirogue::test {

/// Kernels of the `expr` dialect, made ready to run on the evaluator, on LLVM and as compiled C++.
class Consumers {
 public:
  explicit Consumers(Strings kernels);

  /// What each consumer leaves in its own copy of `buffers`, after one call for each list of sizes.
  std::map<std::string, std::vector<Tensor>> run(size_t kernel, const std::vector<Tensor>& buffers,
                                                 const std::vector<Ints>& calls) const;

 private:
  Strings kernels_;
  std::shared_ptr<void> library_;
};

/// A kernel whose buffer 1 gets `expr.<op>` of each of the `sizes[0]` elements of buffer 0, in vectors of `lanes`.
std::string mapping_kernel(std::string_view op, DType from, DType to, int64_t lanes);

}  // namespace pirogue::test
