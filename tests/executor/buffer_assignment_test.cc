#include "executor/analysis/buffer_assignment.h"

#include <gmock/gmock.h>

#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

class Planned {
 public:
  explicit Planned(const std::string& body)
      : program_(after_passes(program_text("%x: f32[N, 4], %p: bool[], %at: i64[1]", body),
                              passes_to(engine_with(kReference).context(), Stage::Plan, {.optimize = false}))),
        plan_(program_) {}

  std::optional<size_t> buffer(const char* name) const { return plan_.buffer_of(value_named(program_, name)); }
  size_t buffer_count() const { return plan_.buffer_count(); }
  Strings ops() const { return op_names(program_); }

 private:
  Program program_;
  BufferAssignment plan_;
};

TEST(BufferAssignment, AChainTakesTwoBuffers) {
  const Planned p("%a = tensor.exp %x\n%b = tensor.sin %a\n%c = tensor.cos %b\n%d = tensor.neg %c\ncf.return %d");
  EXPECT_EQ(p.buffer_count(), 2);
  EXPECT_NE(p.buffer("a"), p.buffer("b"));
  EXPECT_EQ(p.buffer("x"), std::nullopt);
}

TEST(BufferAssignment, AViewSharesABufferAndKeepsItAlive) {
  const Planned p("%a = tensor.exp %x\n%v = tensor.flatten %a\n%b = tensor.sin %x\ncf.return %v, %b");
  EXPECT_EQ(p.buffer("v"), p.buffer("a"));
  EXPECT_NE(p.buffer("b"), p.buffer("a"));
}

TEST(BufferAssignment, ACapturedValueLivesThroughEveryTrip) {
  const Planned p(R"(
    %outer = tensor.exp %x
    %r = cf.while %p, %x do(%carry: f32[N, 4]) {
      %a = tensor.add %carry, %outer
      %b = tensor.sin %a
      cf.yield %p, %b
    }
    cf.return %r)");
  EXPECT_NE(p.buffer("b"), p.buffer("outer"));
}

TEST(BufferAssignment, UpdatesInPlaceUnlessTheOldValueIsRead) {
  const std::string update =
      "%a = tensor.exp %x\n%b = tensor.update_slice %a, %x, %at, %at {axes = [0], steps = [1]}\n";
  const Planned last_use(update + "cf.return %b"), read_again(update + "cf.return %a, %b");
  EXPECT_EQ(last_use.buffer("b"), last_use.buffer("a"));
  EXPECT_THAT(last_use.ops(), Not(Contains("kernel.copy")));
  EXPECT_NE(read_again.buffer("b"), read_again.buffer("a"));
}

}  // namespace
}  // namespace pirogue::test
