#include "translator/arrays/pickle.h"

#include <algorithm>

#include "support/text.h"
#include "translator/arrays/npy.h"
#include "translator/arrays/unpickler.h"

namespace pirogue::arrays {
namespace {

using enum Pickled::Kind;

/// Protocol 2 has no bytes type, and encodes each byte as a Latin-1 character.
std::string from_latin1(std::string_view utf8) {
  std::string bytes;
  for (ByteReader in(utf8); in.left() > 0;) {
    const auto lead = in.take<uint8_t>();
    bytes.push_back(static_cast<char>(lead < 0x80 ? lead : lead << 6 | (in.take<uint8_t>() & 0x3F)));
  }
  return bytes;
}

Shape shape_of(const Pickled& sizes) {
  Shape shape;
  for (const Pickled* size : sizes.of_kind(Sequence).items) shape.push_back(size->of_kind(Number).number);
  return shape;
}

class ArrayFinder {
 public:
  explicit ArrayFinder(size_t file_size) : bytes_left_(2 * file_size) {}

  NamedTensors arrays_of(const Pickled& dict) && {
    for (size_t i = 0; i < dict.of_kind(Dict).items.size(); i += 2) {
      const std::string key(dict.item(i).text);
      with_location(quote(key), [&] { add(key, dict.item(i + 1)); });
    }
    if (const Pickled* cuts = dict.find("UnpackBigParamInfor@@")) join_slices(cuts->of_kind(Dict));
    // A layer's state dict is keyed by attribute names, not by the program's variable names.
    if (const Pickled* names = dict.find("StructuredToParameterName@@")) {
      const NamedTensors by_key = arrays_;
      for (size_t i = 0; i < names->of_kind(Dict).items.size(); i += 2) {
        const auto found = by_key.find(std::string(names->item(i).text));
        if (found != by_key.end()) arrays_[std::string(names->item(i + 1).text)] = found->second;
      }
    }
    return std::move(arrays_);
  }

 private:
  static bool is_array(const Pickled& object) {
    return object.kind == Call && object.text == "_reconstruct" && object.state;
  }

  /// A tensor is saved as an array, or as its name and an array.
  void add(const std::string& key, const Pickled& value) {
    const Pickled& pair = value.kind == Call && value.text == "tuple" ? value.item(0) : value;
    if (is_array(value)) arrays_[key] = tensor_of(value);
    if (pair.kind == Sequence && pair.items.size() == 2 && is_array(pair.item(1))) {
      arrays_[std::string(pair.item(0).text)] = arrays_[key] = tensor_of(pair.item(1));
    }
  }

  Tensor tensor_of(const Pickled& array) {
    if (made_.contains(&array)) return made_.at(&array);
    const Pickled &state = *array.state, &dtype = state.item(2), &data = state.item(4);
    const std::string descr = fmt::format("{}{}", dtype.state ? dtype.state->item(1).text : "<", dtype.item(0).text);
    const bool is_encoded = data.kind == Call && data.text == "encode";
    const std::string_view stored = is_encoded ? data.item(0).text : data.kind == Call ? "" : data.text;
    spend(stored.size());
    const std::string decoded = is_encoded ? from_latin1(stored) : "";
    return made_[&array] =
               from_numpy(descr, shape_of(state.item(1)), state.item(3).number != 0, is_encoded ? decoded : stored);
  }

  /// Protocols 2 and 3 cannot hold an array of 4 GB, so Paddle splits it.
  void join_slices(const Pickled& cuts) {
    for (size_t i = 0; i < cuts.items.size(); i += 2) {
      const Pickled *shape = cuts.item(i + 1).find("OriginShape"), *slices = cuts.item(i + 1).find("slices");
      std::string bytes;
      DType dtype = DType::F32;
      for (const Pickled* name : slices ? slices->items : decltype(slices->items){}) {
        const auto slice = arrays_.extract(std::string(name->text));
        if (!slice) fail("the slice {} is missing", quote(name->text));
        spend(slice.mapped().byte_size());
        bytes += slice.mapped().bytes();
        dtype = slice.mapped().dtype();
      }
      if (!shape || checked_byte_size(dtype, shape_of(*shape)) != bytes.size()) {
        fail("the slices of {} do not fill it", quote(cuts.item(i).text));
      }
      arrays_[std::string(cuts.item(i).text)] = Tensor::copy_of(dtype, shape_of(*shape), bytes.data());
    }
  }

  /// Bounds memory by the file's size, however often the pickle refers to one buffer.
  void spend(size_t bytes) {
    if (bytes > bytes_left_) fail("the pickle holds more arrays than it has room for");
    bytes_left_ -= bytes;
  }

  size_t bytes_left_;
  std::map<const Pickled*, Tensor> made_;
  NamedTensors arrays_;
};

/// An instruction and its 8-byte argument.
std::string with_count(std::string_view opcode, uint64_t count) {
  return std::string(opcode).append(reinterpret_cast<const char*>(&count), sizeof count);
}

std::string pickled_int(int64_t value) { return with_count("\x8a\x08", value); }
std::string pickled_text(std::string_view text) { return with_count("\x8d", text.size()).append(text); }
std::string pickled_bytes(std::string_view bytes) { return with_count("\x8e", bytes.size()).append(bytes); }

/// As `ndarray.__reduce__` gives it. `c` names a function, `(` to `t` is a tuple, `R` calls, and `b` sets the state.
std::string pickled_array(const Tensor& tensor) {
  const std::string dtype = fmt::format(
      "cnumpy\ndtype\n({}\x89\x88tR({}{}NNN{}{}{}tb", pickled_text(type_code(tensor.dtype())), pickled_int(3),
      pickled_text(size_of(tensor.dtype()) == 1 ? "|" : "<"), pickled_int(-1), pickled_int(-1), pickled_int(0));
  std::string shape;
  for (const int64_t size : tensor.shape()) shape += pickled_int(size);
  return fmt::format("cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n({}t{}tR({}({}t{}\x89{}tb",
                     pickled_int(0), pickled_bytes("b"), pickled_int(1), shape, dtype, pickled_bytes(tensor.bytes()));
}

}  // namespace

std::string format_pickled_arrays(const NamedTensors& arrays) {
  std::string bytes = "\x80\x04}(";
  for (const auto& [name, tensor] : arrays) bytes.append(pickled_text(name)).append(pickled_array(tensor));
  bytes += "u.";
  return bytes;
}

NamedTensors parse_pickled_arrays(std::string_view bytes) {
  return ArrayFinder(bytes.size()).arrays_of(Unpickler(bytes).root());
}

}  // namespace pirogue::arrays
