#include "tools/api/weight_pager.h"

#include <algorithm>
#include <unordered_set>

#include "pir/walk.h"

namespace pirogue {
namespace {

/// Less is not worth a file.
constexpr size_t kMinPagedBytes = size_t{1} << 20;

}  // namespace

WeightPager::WeightPager(Program& source) : weights_(weights_in(source)) {
  size_t size = 0;
  for (Weight& weight : weights_) {
    weight.offset = size;
    size += PageFile::room_for(weight.tensor());
  }
  if (size >= kMinPagedBytes) file_.emplace(size);
}

WeightPager::~WeightPager() {
  writer_ = {};
  if (!file_ || std::ranges::none_of(weights_, &Weight::is_mapped)) return;
  for (const Weight& weight : weights_) {
    // A hole in part of a page would only write zeros.
    const bool is_large = weight.tensor().byte_size() >= kMinPagedBytes;
    if (weight.is_written && !weight.is_mapped && is_large) file_->erase(weight.offset, weight.tensor());
  }
}

void WeightPager::write_ahead() {
  if (!file_) return;
  writer_ = {};
  writer_ = std::jthread([this](const std::stop_token& is_known) {
    for (Weight& weight : weights_) {
      if (is_known.stop_requested() || !write(weight)) return;
    }
  });
}

void WeightPager::page_out(const Program* optimised) {
  if (!file_) return;
  writer_ = {};
  std::unordered_set<const std::byte*> shared;
  for (const Weight& weight : optimised ? weights_in(*optimised) : std::vector<Weight>()) {
    shared.insert(weight.tensor().data());
  }
  const auto leaves = [&](const Weight& weight) {
    return !weight.is_mapped && !shared.contains(weight.tensor().data());
  };
  size_t bytes = 0;
  for (const Weight& weight : weights_) bytes += leaves(weight) ? weight.tensor().byte_size() : 0;
  if (bytes < kMinPagedBytes) return;
  for (Weight& weight : weights_) {
    if (!leaves(weight) || !write(weight)) continue;
    weight.op->set_attr(weight.attr_name, file_->mapped(weight.offset, weight.tensor()));
    weight.is_mapped = true;
  }
}

std::vector<WeightPager::Weight> WeightPager::weights_in(const Program& program) {
  std::vector<Weight> weights;
  walk(program.body(), [&](Operation& op) {
    for (const AttrDef& def : op.def().attrs) {
      if (def.kind != Attribute::Kind::Tensor) continue;
      const Attribute& value = op.attr(def.name);
      if (value.is_weight() && value.as_tensor().has_data()) weights.push_back({&op, def.name});
    }
  });
  return weights;
}

bool WeightPager::write(Weight& weight) const {
  return weight.is_written = weight.is_written || (file_ && file_->write(weight.offset, weight.tensor()));
}

}  // namespace pirogue
