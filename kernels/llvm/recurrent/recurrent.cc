#include "dialects/tensor/recurrent.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "dialects/expr/transforms/legalize.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/llvm/op_kernels.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

using enum tensor::RecurrentOperand;

/// The microkernel advances one sequence by one step, given the two GEMMs. It updates `h`, and an LSTM's `c`, in place.
struct GateBuffers {
  const void *from_input, *input_bias, *from_state, *state_bias;
  void *h, *c, *y;
};

struct GateSizes {
  int64_t width;
};

Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

void build_gates(KernelBuilder& b, CellKind cell) {
  const auto buffer = [&](const std::string& name) { return b.buffer(name, DType::F32); };
  Value *from_input = buffer("from_input"), *input_bias = buffer("input_bias"), *from_state = buffer("from_state"),
        *state_bias = buffer("state_bias"), *h = buffer("h"), *c = buffer("c"), *y = buffer("y");
  const Scalar width = b.size(&GateSizes::width);
  b.loop(0, width, 1, [&](Scalar i) {
    const auto of_input = [&](int64_t k) {
      return b.load(from_input, width * k + i) + b.load(input_bias, width * k + i);
    };
    const auto of_state = [&](int64_t k) {
      return b.load(from_state, width * k + i) + b.load(state_bias, width * k + i);
    };
    const auto gate = [&](int64_t k) { return of_input(k) + of_state(k); };
    Scalar next = gate(0);
    if (cell == CellKind::Lstm) {
      const Scalar memory = fma(sigmoid(gate(1)), b.load(c, i), sigmoid(next) * tanh(gate(2)));
      b.store(c, i, memory);
      next = sigmoid(gate(3)) * tanh(memory);
    } else if (cell == CellKind::Gru) {
      const Scalar candidate = tanh(fma(sigmoid(next), of_state(2), of_input(2)));
      next = fma(sigmoid(gate(1)), b.load(h, i) - candidate, candidate);
    } else {
      next = cell == CellKind::Tanh ? tanh(next) : at_least(next, 0);
    }
    b.store(h, i, next);
    b.store(y, i, next);
  });
  expr::vectorize(expr::loops_in(b.builder().block()).back(), b.lanes());
}

Microkernel gates_microkernel(CellKind cell) {
  return {.name = "gates",
          .key = std::to_string(static_cast<int>(cell)),
          .build = [=](KernelBuilder& b) { build_gates(b, cell); },
          .optimize =
              [](Block& kernel) {
                expr::simplify_loops(kernel);
                expr::legalize(kernel);
              }};
}

/// The microkernel multiplies one row by several panels at once. A narrow panel alone has too few accumulators to hide
/// the latency of an FMA.
struct GemvBuffers {
  const void *a, *panels;
  void* c;
};

struct GemvSizes {
  /// Those past `last` repeat it.
  int64_t k, first, last;
};

int64_t panels_in_gemv(int64_t nr) { return 8 * float_lanes() / nr; }

void build_gemv(KernelBuilder& b, int64_t nr) {
  Value *a = b.buffer("a", DType::F32), *panels = b.buffer("panels", DType::F32), *c = b.buffer("c", DType::F32);
  const Scalar k = b.size(&GemvSizes::k);
  Scalars columns, offsets;
  for (int64_t i = 0; i < panels_in_gemv(nr); ++i) {
    const Scalar column = at_most(b.size(&GemvSizes::first) + i, b.size(&GemvSizes::last)) * nr, offset = column * k;
    for (int64_t j = 0; j < nr; j += b.lanes()) {
      columns.push_back(column + j);
      offsets.push_back(offset + j);
    }
  }
  const Scalars sums = b.fold(0, k, 1, Scalars(columns.size(), b.vector_of(0)), [&](Scalar row, Scalars next) {
    const Scalar x = b.splat(b.load(a, row));
    for (size_t i = 0; i < next.size(); ++i) next[i] = fma(x, b.load_vector(panels, offsets[i] + row * nr), next[i]);
    return next;
  });
  for (size_t i = 0; i < sums.size(); ++i) b.store_vector(c, columns[i], sums[i]);
}

/// None where a panel is wide enough to keep up with L2.
std::optional<Microkernel> gemv_for(int64_t nr) {
  if (nr * sizeof(float) >= 3 * kCacheLine) return {};
  return {{.name = "gemv", .key = std::to_string(nr), .build = [=](KernelBuilder& b) { build_gemv(b, nr); }}};
}

PackedGemm gemm_by(const Value* weights) {
  const Weight& weight = *weights->constant();
  return {weight, {.k = weight.shape()[1], .n = weight.shape()[0], .is_transposed = true}, Epilogue::none()};
}

/// C = A · B, for a dense C, on the threads that the caller has. Going `backwards` over the panels on every other step
/// begins with those that are still in the cache.
void multiply(const PackedGemm& gemm, const Partition& partition, const ABlock& a, float* c, bool backwards) {
  partition.for_each([&](int64_t /*worker*/, const Partition::Task& task) {
    ABlock block = a;
    block.m = task.rows.size();
    block.rows += task.rows.begin;
    for (int64_t i = 0; i < task.panels.size(); ++i) {
      const int64_t panel = backwards ? task.panels.end - 1 - i : task.panels.begin + i;
      gemm(block, {panel, panel + 1}, {.result = reinterpret_cast<std::byte*>(c + task.rows.begin * gemm.n())});
    }
  });
}

/// One GEMM takes the inputs of many steps. Each step is then a GEMM of the states, and the gates.
class Recurrent {
 public:
  explicit Recurrent(const Operation& op)
      : cell_(tensor::recurrent_cell(op)),
        is_reversed_(op.attr(kReverseAttr)),
        by_input_(gemm_by(op.operand(kInputWeights))),
        by_state_(gemm_by(op.operand(kStateWeights))),
        gemv_(gemv_for(by_state_.nr())),
        gates_(gates_microkernel(op.attr(kCellAttr))) {}

  /// Threads that take whole sequences never wait for each other, but each reads all the weights. Otherwise they share
  /// the panels of each GEMM.
  Launch prepare(int64_t steps, int64_t batch) const {
    const bool fits_l2 = std::cmp_less(by_state_.k() * by_state_.n() * sizeof(float), cpu_target().l2_bytes / 2);
    const Partition partition({.rows = batch,
                               .tile_rows = fits_l2 ? 1 : 2 * by_state_.mr(),
                               .max_block_rows = kMaxSequences,
                               .work = steps * by_state_.work(batch, by_input_.k() + by_state_.k())});
    const int64_t rows = std::min(partition.block_rows(), batch);
    const size_t scratch_bytes = (rows + std::min(rows * steps, kMaxBlockRows)) * by_state_.padded_n() * sizeof(float);
    Launch launch = launch_tasks(partition, scratch_bytes, [=, this](const Call& call, const Partition::Task& task) {
      run(call, steps, batch, task.rows);
    });
    // Inside a task, the GEMMs would have one thread.
    if (rows == batch) launch.run = [=, this](const Call& call) { run(call, steps, batch, {0, batch}); };
    return launch;
  }

 private:
  static constexpr int64_t kMaxSequences = 60, kWorkOfGates = 128;

  /// As `multiply`, for one row. It stores whole panels.
  void multiply_row(const Partition& partition, const float* h, float* c, bool backwards) const {
    partition.for_each([&](int64_t /*worker*/, const Partition::Task& task) {
      const int64_t group = panels_in_gemv(by_state_.nr()), groups = divide_up(task.panels.size(), group);
      for (int64_t i = 0; i < groups; ++i) {
        const int64_t first = task.panels.begin + (backwards ? groups - 1 - i : i) * group;
        (*gemv_)(GemvBuffers{h, by_state_.panels_from(0).data, c},
                 GemvSizes{by_state_.k(), first, task.panels.end - 1});
      }
    });
  }

  void run(const Call& call, int64_t steps, int64_t batch, Range sequences) const {
    const int64_t width = by_state_.k(), n = by_state_.n(), count = sequences.size();
    const auto state = [&](size_t i) { return static_cast<float*>(call.outputs[1 + i]) + sequences.begin * width; };
    for (size_t i = 0; i < cell_.states; ++i) {
      std::copy_n(static_cast<const float*>(call.inputs[kFirstState + i]) + sequences.begin * width, count * width,
                  state(i));
    }
    const auto* lengths = cell_.has_lengths ? static_cast<const int64_t*>(call.inputs.back()) : nullptr;
    float *h = state(0), *c = state(cell_.states - 1), *from_state = static_cast<float*>(call.scratch),
          *from_input = from_state + count * by_state_.padded_n();
    const Partition of_step = by_state_.partition(count);
    // The rows of `x` and of the result, in the order in which they are computed.
    std::array<int64_t, kMaxBlockRows> rows{};
    for (int64_t step = 0; step < steps;) {
      int64_t m = 0;
      for (; step < steps && m + count <= kMaxBlockRows; ++step, m += count) {
        std::iota(&rows[m], &rows[m] + count, (is_reversed_ ? steps - 1 - step : step) * batch + sequences.begin);
      }
      multiply(by_input_, by_input_.partition(m),
               {.data = call.inputs[kSteps], .segment_size = by_input_.k(), .lda = by_input_.k(), .rows = rows.data()},
               from_input, false);
      for (int64_t first = 0; first < m; first += count) {
        poll_limits();
        const bool backwards = first / count % 2 == 1;
        gemv_&& batch == 1
            ? multiply_row(of_step, h, from_state, backwards)
            : multiply(by_state_, of_step, {.data = h, .segment_size = width, .lda = width}, from_state, backwards);
        parallel_for(count, grain_for(kWorkOfGates * width), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            float* y = static_cast<float*>(call.outputs[0]) + rows[first + i] * width;
            if (lengths && rows[first] / batch >= lengths[sequences.begin + i]) {
              std::fill_n(y, width, 0);
              continue;
            }
            gates_(GateBuffers{from_input + (first + i) * n, call.inputs[kInputBias], from_state + i * n,
                               call.inputs[kStateBias], h + i * width, c + i * width, y},
                   GateSizes{width});
          }
        });
      }
    }
  }

  tensor::RecurrentCell cell_;
  bool is_reversed_;
  PackedGemm by_input_, by_state_;
  std::optional<CompiledMicrokernel> gemv_;
  CompiledMicrokernel gates_;
};

Kernel compile(const Site& site) {
  return [layer = std::make_shared<const Recurrent>(site.root())](const Signature& s) {
    return layer->prepare(s.output_shape()[0], s.output_shape()[1]);
  };
}

bool is_weight(const Operation& /*op*/, size_t operand) { return operand == kInputWeights || operand == kStateWeights; }

std::vector<Operation*> claim(Operation& op) {
  const auto is_packable = [&](size_t operand) {
    return op.operand(operand)->constant() && op.operand(operand)->constant()->size() > 0;
  };
  return is_packable(kInputWeights) && is_packable(kStateWeights) ? std::vector{&op} : std::vector<Operation*>{};
}

}  // namespace

Microkernels recurrent_microkernels(const Site& site) {
  const int64_t n = site.root().operand(kStateWeights)->constant()->shape()[0];
  Microkernels all = gemm_microkernels(n, Epilogue::none());
  all.push_back(gates_microkernel(site.root().attr(kCellAttr)));
  if (const auto gemv = gemv_for(register_tile_for(n).vectors * float_lanes())) all.push_back(*gemv);
  return all;
}

KernelDef recurrent_kernel() {
  return {.op = tensor::kRecurrentOp,
          .dtypes = {DType::F32},
          .compile = compile,
          .claim = claim,
          .packs = is_weight,
          .compiles_in_parallel = true};
}

}  // namespace pirogue::jit
