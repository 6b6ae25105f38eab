#pragma once

#include <optional>
#include <thread>

#include "pir/program.h"
#include "tools/api/page_file.h"

namespace pirogue {

/// A model keeps its source program, but most are only run. So as it loads, the weights that optimising has replaced
/// move to a `PageFile`. Where none can be written, they stay in memory.
class WeightPager {
 public:
  /// Nothing else may change `source` while this lives.
  explicit WeightPager(Program& source);
  WeightPager(const WeightPager&) = delete;
  WeightPager& operator=(const WeightPager&) = delete;
  ~WeightPager();

  /// Until the next `page_out`, another thread writes any weight, since it is not yet known which will go.
  void write_ahead();
  /// Moves the weights that `optimised` does not share; or without it, all.
  void page_out(const Program* optimised = nullptr);

 private:
  struct Weight {
    Operation* op;
    std::string_view attr_name;
    size_t offset = 0;
    bool is_written = false, is_mapped = false;

    const Tensor& tensor() const { return op->attr(attr_name).as_tensor(); }
  };

  static std::vector<Weight> weights_in(const Program& program);
  bool write(Weight& weight) const;

  std::vector<Weight> weights_;
  std::optional<PageFile> file_;
  std::jthread writer_;
};

}  // namespace pirogue
