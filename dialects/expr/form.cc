#include "dialects/expr/form.h"

#include <algorithm>

namespace pirogue::expr {

Form form_of(const Type& type) {
  if (!type.has_rank()) return {kOpen};
  Form form;
  for (const Dim& dim : type.dims()) {
    const int64_t longest = std::ssize(form) + 1 == type.rank() ? kLongestFixedSize : 1;
    form.push_back(dim.is_constant() && dim.value() <= longest ? dim.value() : kOpen);
  }
  return form;
}

Form ones_of(Form form) {
  std::ranges::replace_if(form, [](int64_t size) { return size != 1; }, kOpen);
  return form;
}

}  // namespace pirogue::expr
