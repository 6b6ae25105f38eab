#include "translator/arrays/named_values.h"

#include "translator/arrays/npz.h"
#include "translator/arrays/pickle.h"

namespace pirogue::arrays {
namespace {

NamedTensors read_pickle(const Path& path) {
  const FileBytes content(path);
  return with_location("weights " + path.string(), [&] { return parse_pickled_arrays(content.view()); });
}

}  // namespace

std::optional<NamedTensors> read_named_values(const Path& path) {
  if (!is_file(path)) return std::nullopt;
  const FileBytes content(path);
  if (content.view().starts_with("PK\3\4") || content.view().starts_with("PK\5\6")) {
    const NamedArrays arrays = read_npz(path);
    return NamedTensors(arrays.begin(), arrays.end());
  }
  // A safetensors file may start with the same byte, but has a brace after its 8-byte length.
  if (!looks_like_pickle(content.view()) || content.view().find(std::string_view("\0\0\0\0{", 5)) == 4) {
    return std::nullopt;
  }
  NamedTensors values = read_pickle(path);
  if (const Path moments = Path(path).replace_extension(".pdopt"); moments != path && is_file(moments)) {
    values.merge(read_pickle(moments));
  }
  return values;
}

}  // namespace pirogue::arrays
