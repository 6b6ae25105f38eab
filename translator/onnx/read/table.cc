#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {

const Table& table() {
  static const auto kRows = [] {
    Table rows;
    for (const auto family : {activation_rows,
                              arithmetic_rows,
                              attention_rows,
                              comparison_rows,
                              control_flow_rows,
                              convolution_rows,
                              creation_rows,
                              detection_rows,
                              group_query_attention_rows,
                              indexing_rows,
                              loss_rows,
                              multi_head_attention_rows,
                              normalization_rows,
                              pooling_rows,
                              linear_algebra_rows,
                              quantization_rows,
                              quantized_block_rows,
                              quantized_layer_rows,
                              recurrent_rows,
                              reduction_rows,
                              resizing_rows,
                              retired_rows,
                              rotary_rows,
                              sampling_rows,
                              sequence_rows,
                              shape_rows,
                              signal_rows,
                              slicing_rows}) {
      for (const Row& row : family()) rows.emplace(std::pair(row.domain, row.type), row);
    }
    return rows;
  }();
  return kRows;
}

const Row* find_row(const Node& node) {
  const auto found = table().find({std::get<0>(node.op), std::get<1>(node.op)});
  return found == table().end() ? nullptr : &found->second;
}

}  // namespace pirogue::onnx::reading
