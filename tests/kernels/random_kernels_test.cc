// The evaluator, LLVM and compiled C++ on random kernels, before and after each transform.

#include <gmock/gmock.h>

#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "kernels/reference/loop_evaluator.h"
#include "tests/support/consumers.h"
#include "tests/support/matchers.h"
#include "tests/support/random_kernel.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using expr::Loop;

constexpr int64_t kRows = 5, kColumns = 19, kParts = 3;

Loop inner(const Loop& outer) { return expr::loops_in(outer.body()).front(); }

void share(const Loop& loop) {
  Builder b(loop.op());
  Value* part = b("expr.size", {}, {{"index", 2}, {"may_be_zero", true}});
  expr::parallelize(loop, part, b("expr.size", {}, {{"index", 3}}), 2);
}

struct Schedule {
  std::string name;
  void (*apply)(const Loop& outer);
  /// A loop that reduces is not nested perfectly.
  bool takes_reductions = true;
};

const std::vector<Schedule> kSchedules = {
    {"none", [](const Loop&) {}},
    {"merge", [](const Loop& outer) { expr::merge(outer); }, false},
    {"split", [](const Loop& outer) { expr::split(inner(outer), 4); }},
    {"reorder", [](const Loop& outer) { expr::reorder(outer); }, false},
    {"unroll", [](const Loop& outer) { expr::unroll(inner(outer), 2); }},
    {"vectorize", [](const Loop& outer) { expr::vectorize(inner(outer), 8); }},
    {"vectorize rows", [](const Loop& outer) { expr::vectorize(outer, 4); }},
    {"parallelize", share},
};

struct Variant {
  std::string name, text;
  uint64_t seed;
  bool reduces;
};

/// Of one random kernel, under `schedule`, before and after it is simplified.
void add_variants(std::vector<Variant>& variants, uint64_t seed, DType dtype, const Schedule& schedule) {
  const bool reduces = schedule.takes_reductions && seed % 3 != 0;
  const Program kernel = random_kernel(context(), seed, dtype, reduces);
  schedule.apply(expr::loops_in(kernel.body()).front());
  variants.push_back({schedule.name, text_of(kernel), seed, reduces});
  expr::simplify_loops(kernel.body());
  variants.push_back({schedule.name + ", simplified", text_of(kernel), seed, reduces});
}

std::vector<Tensor> buffers_for(DType dtype, uint64_t seed) {
  const int64_t size = kRows * kColumns;
  return {random_tensor({size}, seed, dtype), random_tensor({size}, seed + 1, dtype),
          random_tensor({size}, seed + 2, dtype), random_tensor({kRows}, seed + 3, dtype)};
}

std::vector<Ints> calls_for(const Variant& variant) {
  std::vector<Ints> calls;
  for (int64_t part = variant.name.starts_with("parallelize") ? kParts : 1; part-- > 0;) {
    calls.push_back({kRows, kColumns, part, kParts});
  }
  return calls;
}

std::vector<Tensor> evaluated(const Program& kernel, DType dtype, uint64_t seed, const std::vector<Ints>& calls) {
  std::vector<Tensor> buffers = buffers_for(dtype, seed);
  for (const Ints& sizes : calls) reference::evaluate_loops(kernel, buffers, sizes);
  return buffers;
}

std::vector<Tensor> expected_of(const Variant& variant, DType dtype) {
  return evaluated(random_kernel(context(), variant.seed, dtype, variant.reduces), dtype, variant.seed,
                   {{kRows, kColumns}});
}

class RandomKernels : public testing::TestWithParam<DType> {
 protected:
  /// A new seed for each schedule, in each round.
  static std::vector<Variant> variants(uint64_t rounds) {
    std::vector<Variant> all;
    for (uint64_t i = 0; i < rounds * kSchedules.size(); ++i) {
      add_variants(all, 1000 * static_cast<uint64_t>(GetParam()) + i, GetParam(), kSchedules[i % kSchedules.size()]);
    }
    return all;
  }
};

TEST_P(RandomKernels, KeepTheirMeaningUnderEachTransform) {
  for (const Variant& variant : variants(6)) {
    ASSERT_THAT(evaluated(parse_text(variant.text), GetParam(), variant.seed, calls_for(variant)),
                AreCloseTo(expected_of(variant, GetParam()), kExact))
        << variant.name << "\n"
        << variant.text;
  }
}

TEST_P(RandomKernels, AgreeOnEveryConsumer) {
  const std::vector<Variant> all = variants(1);
  Strings texts;
  for (const Variant& variant : all) texts.push_back(variant.text);
  const Consumers consumers(texts);
  for (size_t i = 0; i < all.size(); ++i) {
    const std::vector<Tensor> expected = expected_of(all[i], GetParam());
    for (const auto& [consumer, found] : consumers.run(i, buffers_for(GetParam(), all[i].seed), calls_for(all[i]))) {
      ASSERT_THAT(found, AreCloseTo(expected, kExact)) << consumer << ", " << all[i].name << "\n" << all[i].text;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, RandomKernels, testing::ValuesIn(kAllDTypes),
                         [](const auto& row) { return fmt::format("{}", row.param); });

}  // namespace
}  // namespace pirogue::test
