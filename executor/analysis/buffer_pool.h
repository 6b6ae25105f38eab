#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace pirogue {

/// Best-fit assignment of values to buffers, each of which grows to the largest value that it holds.
class BufferPool {
 public:
  /// The smallest free buffer that is large enough, or else the largest, or else a new one, whose number is the next.
  /// Of equals it takes the last freed, which is still in cache.
  size_t take(double bytes) {
    if (free_.empty()) {
      capacities_.push_back(0);
      give_back(capacities_.size() - 1);
    }
    const auto fit = free_.lower_bound(bytes);
    const size_t buffer = free_.extract(std::prev(fit == free_.end() ? fit : free_.upper_bound(fit->first))).mapped();
    total_bytes_ += std::max(bytes - capacities_[buffer], 0.0);
    capacities_[buffer] = std::max(bytes, capacities_[buffer]);
    return buffer;
  }

  void give_back(size_t buffer) { free_.emplace(capacities_[buffer], buffer); }
  double total_bytes() const { return total_bytes_; }

 private:
  std::vector<double> capacities_;
  std::multimap<double, size_t> free_;
  double total_bytes_ = 0;
};

}  // namespace pirogue
