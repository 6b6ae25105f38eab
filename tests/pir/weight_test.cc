#include "support/weight.h"

#include <gmock/gmock.h>

#include <fstream>
#include <numeric>

#include "support/files.h"
#include "tests/support/temp_folder.h"

namespace pirogue::test {
namespace {

/// Large enough to be spilled.
constexpr int64_t kCount = 1 << 19;

Tensor counting() {
  Floats values(kCount);
  std::iota(values.begin(), values.end(), 0);
  return Tensor::of_floats(DType::F32, {kCount}, values);
}

void reverse(const Tensor& from, const Tensor& to) {
  const auto* first = reinterpret_cast<const float*>(from.data());
  std::reverse_copy(first, first + from.size(), reinterpret_cast<float*>(to.data()));
}

Tensor reversed(const Tensor& original) {
  Tensor packed(original.dtype(), original.shape());
  reverse(original, packed);
  return packed;
}

TEST(Weight, IsOnlyInItsPackedFormOnceItCanBeUnpacked) {
  const Weight weight = counting();
  const std::weak_ptr original = weight.load().shared_data();
  const Tensor kept = weight.packed({"kept", reversed});
  EXPECT_FALSE(original.expired());

  const Tensor packed = weight.packed({"reversed", reversed, reverse});
  EXPECT_TRUE(original.expired());
  EXPECT_EQ(packed.floats()[0], kCount - 1);
  EXPECT_EQ(weight.packed({"reversed", nullptr}).data(), packed.data());
  EXPECT_TRUE(weight.load().bytes() == counting().bytes());
}

TEST(Weight, OutlivesItsFileOnceItIsDetached) {
  const TempFolder folder;
  const Path path = folder / "weights";
  // One byte in, as elements often lie in an ONNX file.
  std::ofstream(path) << 'x' << counting().bytes();
  const auto read = [&] {
    const FileBytes file(path);
    return Weight(DType::F32, {kCount}, file, file.view().substr(1));
  };
  const Weight used = read(), unused = read(), packed = read();
  packed.packed({"reversed", reversed, reverse});
  detach_weights({used, packed}, {used, unused, packed});
  std::ofstream(path) << "changed";

  for (const Weight& weight : {used, unused, packed}) EXPECT_TRUE(weight.load().bytes() == counting().bytes());
  const auto is_in_memory = [](const Weight& weight) {
    const std::weak_ptr elements = weight.load().shared_data();
    return !elements.expired();
  };
  EXPECT_TRUE(is_in_memory(used));
  EXPECT_FALSE(is_in_memory(unused));
  EXPECT_FALSE(is_in_memory(packed));
}

}  // namespace
}  // namespace pirogue::test
