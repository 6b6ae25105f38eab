#pragma once

#include "translator/legacy/translator.h"

namespace pirogue::legacy {

using ControlFlow = void (*)(Translator&, const OpDesc&);

/// How to translate an op that runs a sub-block or chooses among variables; null for any other.
ControlFlow find_control_flow(const std::string& op_type);

}  // namespace pirogue::legacy
