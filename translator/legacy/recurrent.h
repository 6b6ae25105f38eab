#pragma once

#include "translator/legacy/translator.h"

namespace pirogue::legacy {

/// `recurrent`, a scan over axis 0, as a loop that carries a counter, the states, and a list for each output.
void translate_recurrent(Translator& t, const OpDesc& op);

}  // namespace pirogue::legacy
