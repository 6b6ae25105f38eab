#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

/// %rows is the list of the rows of %x. `rest` may use %a and %b, which are inputs.
std::string with_rows(const std::string& rest) {
  return program_text("%x: f32[N, 2], %a: i64[], %b: i64[]", R"(
    %zero = tensor.constant {value = dense<i64[], [0]>}
    %one = tensor.constant {value = dense<i64[], [1]>}
    %shape = tensor.shape %x
    %n = tensor.gather %shape, %zero
    %enter = tensor.less %zero, %n
    %empty = cf.list_new
    %rows = cf.while %enter, %empty do(%list: !cf.list<f32[2]>) {
      %i = cf.list_length %list
      %row = tensor.gather %x, %i
      %longer = cf.list_write %list, %i, %row
      %j = cf.list_length %longer
      %again = tensor.less %j, %n
      cf.yield %again, %longer
    }
  )" + rest);
}

std::vector<Tensor> run(const Executable& model, int64_t rows, int64_t a = 0, int64_t b = 0) {
  return model.run({{"x", counting({rows, 2})}, {"a", i64({}, {a})}, {"b", i64({}, {b})}});
}

TEST(Lists, AppendInPlaceAndStartAnewOnEachCall) {
  const Executable model = compile(with_rows("%y, %sizes = cf.list_concat %rows {stack = true}\ncf.return %y"));
  EXPECT_THAT(op_names(model.program()), Not(Contains("kernel.copy")));
  for (const int64_t rows : {3, 700, 1}) EXPECT_THAT(run(model, rows), AreCloseTo({counting({rows, 2})}));
  EXPECT_THAT([&] { run(model, 0); }, FailsWith("an empty list"));
}

TEST(Lists, JoinAlongAnyAxis) {
  const Executable model = compile(with_rows(R"(
    %columns, %ones = cf.list_concat %rows {axis = -1, stack = true}
    %flat, %sizes = cf.list_concat %rows
    cf.return %columns, %flat, %sizes)"));
  EXPECT_THAT(run(model, 3), AreCloseTo({f32({2, 3}, {1, 3, 5, 2, 4, 6}), counting({6}), i64({3}, {2, 2, 2})}));
}

TEST(Lists, SliceAsInPython) {
  const auto sliced = [](int64_t start, int64_t end, int64_t step) {
    return run(compile(with_rows(fmt::format("%part = cf.list_slice %rows, %a, %b {{step = {}}}\n", step) +
                                 "%y, %sizes = cf.list_concat %part\ncf.return %y")),
               5, start, end)[0]
        .floats();
  };
  EXPECT_EQ(sliced(0, -3, 1), (Floats{1, 2, 3, 4}));
  EXPECT_EQ(sliced(1, 99, 2), (Floats{3, 4, 7, 8}));
  EXPECT_EQ(sliced(-1, -99, -3), (Floats{9, 10, 3, 4}));
}

TEST(Lists, AnOldListKeepsItsItems) {
  const Executable model = compile(with_rows(R"(
    %last = cf.list_read %rows, %b
    %changed = cf.list_write %rows, %a, %last
    %new = cf.list_read %changed, %a
    %old = cf.list_read %rows, %a
    cf.return %new, %old)"));
  EXPECT_THAT(run(model, 3, 0, -1), AreCloseTo({f32({2}, {5, 6}), f32({2}, {1, 2})}));
}

TEST(Lists, RefuseItemsThatAreNotThereOrDoNotFit) {
  const Executable model = compile(with_rows(R"(
    %wider = cf.list_write %rows, %a, %x
    %item = cf.list_read %wider, %b
    %y, %sizes = cf.list_concat %wider
    cf.return %item, %y)"));
  EXPECT_THAT([&] { run(model, 2, 2, 3); }, FailsWith("index 3 is out of range for a list of 3"));
  EXPECT_THAT([&] { run(model, 2, 4, 3); }, FailsWith("item 3 of the list was never set"));
  EXPECT_THAT([&] { run(model, 2, 2, 0); }, FailsWith("cannot join items of the shapes [2] and [2, 2]"));
  EXPECT_THAT([&] { run(model, 2, -3); }, FailsWith("index -3 is out of range"));
  EXPECT_THAT([&] { run(model, 2, int64_t{1} << 50); }, FailsWith("out of range"));
}

}  // namespace
}  // namespace pirogue::test
