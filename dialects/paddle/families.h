#pragma once

#include <array>

#include "dialects/paddle/paddle.h"

/// The table of Paddle's ops, a file for each family.
namespace pirogue::paddle {

using Rows = std::vector<Row>;

Rows activation_rows();
Rows anchor_rows();
Rows arithmetic_rows();
Rows array_rows();
Rows attention_rows();
Rows complex_rows();
Rows creation_rows();
Rows detection_rows();
Rows gathering_rows();
Rows gradient_rows();
Rows graph_rows();
Rows image_rows();
Rows indexing_rows();
Rows layer_rows();
Rows linear_algebra_rows();
Rows loss_rows();
Rows normalization_rows();
Rows optimizer_rows();
Rows order_statistic_rows();
Rows ordering_rows();
Rows padding_rows();
Rows quantization_rows();
Rows random_rows();
Rows recommendation_rows();
Rows recurrent_rows();
Rows reduction_rows();
Rows region_rows();
Rows resizing_rows();
Rows searching_rows();
Rows sequence_rows();
Rows shape_rows();
Rows signal_rows();
Rows solver_rows();
Rows spatial_rows();
Rows statistic_rows();
Rows training_layer_rows();

inline constexpr std::array kFamilies = {
    activation_rows,    anchor_rows,        arithmetic_rows, array_rows,           attention_rows,
    complex_rows,       creation_rows,      detection_rows,  gathering_rows,       gradient_rows,
    graph_rows,         image_rows,         indexing_rows,   layer_rows,           linear_algebra_rows,
    loss_rows,          normalization_rows, optimizer_rows,  order_statistic_rows, ordering_rows,
    padding_rows,       quantization_rows,  random_rows,     recommendation_rows,  recurrent_rows,
    reduction_rows,     region_rows,        resizing_rows,   searching_rows,       sequence_rows,
    shape_rows,         signal_rows,        solver_rows,     spatial_rows,         statistic_rows,
    training_layer_rows};

}  // namespace pirogue::paddle
