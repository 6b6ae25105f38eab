#include "kernels/llvm/map_kernel.h"

#include <algorithm>

#include "dialects/expr/expr.h"
#include "kernels/llvm/map_generator.h"
#include "kernels/loop_nest.h"
#include "kernels/threads.h"
#include "pir/printer.h"

namespace pirogue::jit {
namespace {

constexpr size_t kMaxInputs = 128;
/// Scalar operations that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 17;

std::vector<Operation*> claim(Operation& map) {
  const auto has_half = [](const Operation& op) { return std::ranges::any_of(op.operands(), is_half, &Value::dtype); };
  if (map.operands().size() > kMaxInputs || has_half(map) || std::ranges::any_of(map.region(), has_half)) return {};
  return {&map};
}

class MapLaunch {
 public:
  MapLaunch(std::shared_ptr<const Code> code, int64_t grain, const Signature& signature)
      : code_(std::move(code)),
        grain_(grain),
        nest_(nest_of(signature)),
        result_size_(size_of(signature.output_dtype())) {
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      element_sizes_.push_back(static_cast<int64_t>(size_of(signature.input_dtype(i))));
    }
  }

  void operator()(const Call& call) const {
    parallel_for(nest_.rows() * nest_.columns(), grain_, [&](int64_t begin, int64_t end) {
      while (begin < end) begin += compute_block(call, begin, end - begin);
    });
  }

 private:
  static LoopNest nest_of(const Signature& signature) {
    const Shape shape = signature.output_shape();
    std::vector<Ints> strides;
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      strides.push_back(broadcast_strides(signature.input_shape(i), shape));
    }
    return {shape, strides};
  }

  /// Computes from element `first` on: part of a row, or whole rows of one plane. Gives how many elements.
  int64_t compute_block(const Call& call, int64_t first, int64_t most) const {
    const int64_t row = first / nest_.columns(), column = first % nest_.columns();
    const int64_t columns = std::min(nest_.columns() - column, most);
    const int64_t rows =
        column > 0 ? 1 : std::min(most / columns, nest_.rows_per_plane() - row % nest_.rows_per_plane());
    std::array<MapInput, kMaxInputs> inputs;
    for (size_t i = 0; i < element_sizes_.size(); ++i) {
      const int64_t offset = nest_.row_offset(i, row) + column * nest_.column_stride(i);
      inputs[i] = {static_cast<const std::byte*>(call.inputs[i]) + offset * element_sizes_[i],
                   nest_.row_stride(i) * element_sizes_[i], nest_.column_stride(i)};
    }
    reinterpret_cast<MapFunction>(code_->entry)(
        inputs.data(), static_cast<std::byte*>(call.outputs[0]) + first * result_size_, rows, columns);
    return rows * columns;
  }

  std::shared_ptr<const Code> code_;
  int64_t grain_;
  LoopNest nest_;
  size_t result_size_;
  Ints element_sizes_;
};

Kernel compile_map(const Site& site) {
  Block formula(site.root().context());
  expr::build_final_formula(site.root(), formula);
  const auto code =
      compile(print_structure(formula), [&](llvm::Module& module) { return generate_map(formula, module); });
  // A load or a store counts as four operations.
  const auto work = static_cast<int64_t>(formula.size() + 4 * (formula.arguments().size() + 1));
  return [code, grain = kWorkPerThread / work + 1](const Signature& signature) {
    return Launch{MapLaunch(code, grain, signature)};
  };
}

}  // namespace

KernelDef map_kernel() {
  std::vector<DType> dtypes(kAllDTypes.begin(), kAllDTypes.end());
  std::erase_if(dtypes, is_half);
  return {.op = "expr.map", .dtypes = dtypes, .compile = compile_map, .claim = claim};
}

}  // namespace pirogue::jit
