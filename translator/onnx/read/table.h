#pragma once

#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// Newer opsets are refused, since they may change what an op means.
inline constexpr int64_t kOldestOpset = 7, kNewestOpset = 29;
inline constexpr size_t kAny = SIZE_MAX;
/// ONNX Runtime's domain, which has one version. Its ops mean what its CPU provider computes.
inline constexpr std::string_view kMicrosoft = "com.microsoft";

struct Row {
  std::string_view type;
  /// Returns the outputs, at least up to the last one that is used.
  Terms (*translate)(Call&);
  size_t max_inputs = 1;
  /// The supported attributes, separated by spaces. Any other is refused.
  std::string_view attrs;
  /// Empty for the standard domain.
  std::string_view domain;
};
using Rows = std::vector<Row>;

/// The rows, by domain and type.
using Table = std::map<std::pair<std::string_view, std::string_view>, Row>;
const Table& table();
const Row* find_row(const Node& node);

Rows activation_rows();
Rows arithmetic_rows();
Rows attention_rows();
Rows comparison_rows();
Rows control_flow_rows();
Rows convolution_rows();
Rows creation_rows();
Rows detection_rows();
Rows group_query_attention_rows();
Rows indexing_rows();
Rows loss_rows();
Rows multi_head_attention_rows();
Rows normalization_rows();
Rows pooling_rows();
Rows linear_algebra_rows();
Rows quantization_rows();
Rows quantized_block_rows();
Rows quantized_layer_rows();
Rows recurrent_rows();
Rows reduction_rows();
Rows resizing_rows();
Rows retired_rows();
Rows rotary_rows();
Rows sampling_rows();
Rows sequence_rows();
Rows shape_rows();
Rows signal_rows();
Rows slicing_rows();

}  // namespace pirogue::onnx::reading
