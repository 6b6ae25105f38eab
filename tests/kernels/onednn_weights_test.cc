#include <gmock/gmock.h>

#include <utility>

#include "tests/support/tensors.h"
#include "tools/api/graph.h"

namespace pirogue::test {
namespace {

using Build = std::function<Term(Graph&, const Term& x, const Term& weight)>;

/// Expects that the first call frees the original, and that saving finds each of its bits in the packed copy.
void expect_packed_once(DType dtype, const Shape& input, const Shape& shape, const Build& build) {
  Floats values = random_tensor(shape, 1).floats();
  values[1] = -0.0;
  values[2] = dtype == DType::F16 ? 0x1p-24 : 0x1p-130;
  Tensor weight = Tensor::of_floats(dtype, shape, values);
  const std::string bytes(weight.bytes());
  const std::weak_ptr<std::byte> original = weight.shared_data();
  const Model model = [&] {
    Graph graph({.backends = Strings{"onednn"}});
    const Term x = graph.input("x", dtype, {input.begin(), input.end()});
    return graph.compile({{"y", build(graph, x, graph.constant(std::exchange(weight, {})))}});
  }();
  model.run({{"x", Tensor::of_floats(dtype, input, random_tensor(input, 2).floats())}});
  EXPECT_THAT(model.plan(), testing::HasSubstr("onednn"));
  EXPECT_TRUE(original.expired());
  EXPECT_NE(model.bytes().weights.find(bytes), std::string::npos);
}

TEST(OneDnnWeights, AreKeptOnlyPackedInEachFloatType) {
  for (const DType dtype : {DType::F32, DType::BF16, DType::F16}) {
    SCOPED_TRACE(name_of(dtype));
    expect_packed_once(dtype, {200, 70}, {70, 90}, [](Graph& graph, const Term& x, const Term& weight) {
      return graph.op("tensor.matmul", {x, weight})[0];
    });
    for (const char* op : {"tensor.conv", "tensor.conv_transpose"}) {
      expect_packed_once(dtype, {1, 21, 6, 6}, {21, 21, 3, 3}, [=](Graph& graph, const Term& x, const Term& weight) {
        return graph.op(op, {x, weight}, {{"strides", Ints{1, 1}}})[0];
      });
    }
  }
}

}  // namespace
}  // namespace pirogue::test
