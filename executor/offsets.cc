#include "executor/offsets.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue {
namespace {

/// Whether `offsets` rise from 0 to the size of axis 0 of `tensor`.
bool are_offsets_of(const Tensor& offsets, const Tensor& tensor) {
  const Ints places = offsets.ints();
  return !places.empty() && !tensor.shape().empty() && places.front() == 0 && places.back() == tensor.shape()[0] &&
         std::ranges::is_sorted(places);
}

}  // namespace

NamedTensors with_all_offsets(const Program& program, NamedTensors given) {
  for (const Value* input : program.inputs()) {
    const std::string& name = input->name();
    if (!name.ends_with(kOffsetsSuffix)) continue;
    const Tensor& offsets = given.try_emplace(name, DType::I64, Shape{0}).first->second;
    const auto cut = given.find(name.substr(0, name.size() - kOffsetsSuffix.size()));
    if (offsets.size() > 0 && cut != given.end() && !are_offsets_of(offsets, cut->second)) {
      fail("input {} must rise from 0 to the number of rows of {}", quote(name), Type::of(cut->second));
    }
  }
  return given;
}

bool are_stale_offsets(const Program& program, const std::vector<Tensor>& outputs, size_t index) {
  const Strings& names = program.output_names();
  if (!names[index].ends_with(kOffsetsSuffix)) return false;
  const auto cut = std::ranges::find(names, names[index].substr(0, names[index].size() - kOffsetsSuffix.size()));
  return cut != names.end() && !are_offsets_of(outputs[index], outputs[cut - names.begin()]);
}

}  // namespace pirogue
