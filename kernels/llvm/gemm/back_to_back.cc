// The two 1x1 convolutions of an MLP, a block of rows at a time, so that its wide activations stay in L2.

#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

struct BackToBackGemm {
  PackedGemm first, second;

  Launch prepare(int64_t m) const {
    const int64_t row_bytes = first.n() * int64_t{sizeof(float)};
    // So few rows stay in L2 as it is, and are better split by panels.
    return m * row_bytes <= cpu_target().l2_bytes / 2 ? one_after_the_other(m) : by_blocks(m);
  }

  Launch by_blocks(int64_t m) const {
    const Partition partition({.rows = m,
                               .tile_rows = std::lcm(first.mr(), second.mr()),
                               .max_block_rows = second.partition(m).block_rows(),
                               .work = first.work(m, first.k()) + second.work(m, second.k())});
    const auto compute = [this](const Call& call, const Partition::Task& task) {
      auto* hidden = static_cast<std::byte*>(call.scratch);
      first(first.dense_block(call.inputs[0], task.rows, nullptr), first.panels(), {hidden});
      second(second.dense_block(hidden, {0, task.rows.size()}, nullptr), second.panels(),
             second.result(call, task.rows.begin * second.n()));
    };
    return launch_tasks(partition, partition.block_rows() * first.n() * sizeof(float), compute);
  }

  Launch one_after_the_other(int64_t m) const {
    const auto run = [this, firsts = first.partition(m), seconds = second.partition(m)](const Call& call) {
      const auto multiply = [](const PackedGemm& gemm, const Partition& tasks, const void* a, Epilogue::Target c) {
        tasks.for_each([&](int64_t, const Partition::Task& task) {
          gemm(gemm.dense_block(a, task.rows, nullptr), task.panels,
               gemm.epilogue().advanced(c, task.rows.begin * gemm.n()));
        });
      };
      multiply(first, firsts, call.inputs[0], {static_cast<std::byte*>(call.scratch)});
      multiply(second, seconds, call.scratch, second.result(call, 0));
    };
    return {.run = run, .scratch_bytes = m * first.n() * sizeof(float)};
  }
};

PackedGemm gemm_of(const Site& site, const Operation& conv) {
  return {*conv.operand(1)->constant(), panel_layout_of(conv), Epilogue(site, conv)};
}

Kernel compile(const Site& site) {
  const auto gemms = std::make_shared<BackToBackGemm>(
      BackToBackGemm{.first = gemm_of(site, site.root()), .second = gemm_of(site, second_conv_of(site))});
  return [gemms](const Signature& s) { return gemms->prepare(element_count(s.input_shape(0)) / gemms->first.k()); };
}

Microkernels microkernels(const Site& site) {
  Microkernels all;
  for (const Operation* conv : {&site.root(), &second_conv_of(site)}) {
    std::ranges::move(gemm_microkernels(panel_layout_of(*conv).n, Epilogue(site, *conv)), std::back_inserter(all));
  }
  return all;
}

}  // namespace

const Algorithm kBackToBackGemm = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
