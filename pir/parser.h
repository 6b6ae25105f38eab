#pragma once

#include <string_view>

#include "pir/literal_parser.h"
#include "pir/precision.h"
#include "pir/program.h"
#include "support/metadata.h"

namespace pirogue {

/// Whether `text` begins as the text form does.
bool looks_like_program_text(std::string_view text);

/// The id of the weights file that was written with `text`, or nothing if it was printed alone.
std::string weights_id_of(std::string_view text);

/// The precision that `text` asks to be run in.
Precision precision_of(std::string_view text);

Metadata metadata_of(std::string_view text);

/// A weight with no elements: a program that holds one can be transformed and printed, but not run.
Weight absent_weight(const std::string& key, const Type& type);

/// Reads and verifies the text form. An error names its line. Result types may be left out, and are then inferred.
Program parse(Context& context, std::string_view text, const WeightSource& weights = absent_weight);

}  // namespace pirogue
