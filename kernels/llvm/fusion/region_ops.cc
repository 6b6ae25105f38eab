#include "kernels/llvm/fusion/region_ops.h"

#include <algorithm>
#include <cstddef>

#include "dialects/kernel/kernel.h"
#include "dialects/tensor/matmul.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/term.h"
#include "kernels/declined.h"
#include "kernels/fused/cpu_schedule.h"
#include "kernels/loop_nest.h"
#include "pir/rewriter.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

using expr::Loop;
using expr::Scalar;
using tensor::Term;

/// Past this, a matmul is better off on several threads.
constexpr int64_t kMaxMultiplications = 1 << 16;
/// Independent vector accumulators that hide the latency of a core's FMA units.
constexpr int64_t kAccumulators = 8;
constexpr int64_t kUnrollK = 4;

Values split_into_slices(const Operation& op, const Term& x) {
  const int64_t axis = x.type().axis(op.attr(kAxisAttr));
  Values parts;
  int64_t start = 0;
  for (const Value* part : op.results()) {
    const int64_t end = start + shape_of(part)[axis];
    parts.push_back(x.apply(tensor::kSliceOp, {x.integers({start}), x.integers({end})},
                            {{kAxesAttr, Ints{axis}}, {kStepsAttr, Ints{1}}}));
    start = end;
  }
  return parts;
}

/// Rewrites an op into constants and ops that fuse.
bool decompose(Rewriter& b, Operation& op) {
  const auto replace_with_constant = [&](const Ints& elements) {
    const Type& type = op.result()->type();
    return b.replace(tensor::constant(b, Tensor::of_ints(type.dtype(), type.static_shape().value(), elements)));
  };
  if (op.has(Trait::Measures)) {
    const auto elements = tensor::known_elements(op.result());
    return elements && replace_with_constant(*elements);
  }
  if (op.is(tensor::kIotaOp) && is_small(op.result())) {
    return replace_with_constant(tensor::iota(0, shape_of(op.result())[0]));
  }
  if (op.is(tensor::kSplitOp)) return b.replace(split_into_slices(op, {b, op.operand(0)}));
  return op.def().expand && !op.def().formula && b.replace(op.def().expand(b, op));
}

bool may_fuse(const Operation& op) {
  for (size_t i = 0; i < op.operands().size(); ++i) {
    if (op.def().is_size_operand(i) && is_float(op.operand(i)->dtype()) && !op.operand(i)->constant()) return false;
  }
  if (op.has(Trait::Reduces)) return expr::can_lower_reduction(op) && is_small(op.operand(0));
  return op.def().formula || op.def().element;
}

/// The static shape, but for a tensor that `block` indexes: a loop over sequences of any length is compiled once.
expr::Specialization specialization_in(const Block& block, const Value* tensor) {
  const Shape shape = shape_of(tensor);
  const bool is_indexed = tensor->block() != &block && std::ranges::any_of(tensor->uses(), [&](const Use& use) {
                            return &use.user->block() == &block && use.user->has(Trait::Repeats) && use.index == 0;
                          });
  return is_indexed ? expr::stated_specialization(tensor) : shape;
}

RegionData::Failure index_failure(Strings locations) {
  return [locations = std::move(locations)](const expr::Fault& fault, const Limits&) {
    with_location(locations[fault.number], [&] { tensor::fail_index(fault.index, fault.size); });
  };
}

/// Lowers `fusion` as any other, and inlines its kernel.
void lower_fusion(RegionBuilder& b, const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of) {
  expr::LoopKernel kernel = expr::to_loops(fusion, specialization_of, b.context());
  fused::schedule_small(kernel);
  KnownFacts facts;
  for (const Operation* op : fusion.ops) {
    for (const Value* operand : op->operands()) facts[operand] = operand->facts();
    facts[op->result()] = op->result()->facts();
  }
  const Ints sizes = fused::evaluate_sizes(kernel.sizes, facts);

  ValueMap map;
  for (const Value* input : kernel.program.inputs()) {
    map.set(input, input->index() < kernel.tensors.size() ? b.buffer_of(kernel.tensors[input->index()]) : b.status());
  }
  for (const Operation& op : kernel.program.body()) {
    if (op.is(expr::kSizeOp)) {
      // The offset of a slice becomes a constant, so that its operand can stay in registers.
      const int64_t size = sizes[op.attr(kIndexAttr)];
      map.set(op.result(), (op.attr(kMayBeZeroAttr) ? b.index(size) : b.parameter(size)).value());
    } else if (op.is(expr::kAllocOp)) {
      map.set(op.result(), b.add_stack_buffer(op.result()->dtype(), fused::count_of(op.operand(0))(sizes)));
    } else if (!op.has(Trait::Terminator)) {
      b.clone(op, map);
    }
  }
  if (kernel.checks.empty()) return;
  Strings locations;
  for (const Operation* op : kernel.checks) locations.push_back(op->describe());
  b.fail_if(b.load(b.status(), b.index(offsetof(expr::Fault, size) / sizeof(int64_t))) > 0, index_failure(locations));
}

using Offsets = std::vector<Scalar>;

/// Calls `body` with the offset of each operand of `nest`, from `offsets` on. Gives the innermost loop.
Loop build_nest(RegionBuilder& b, const LoopNest& nest, Offsets offsets,
                const std::function<void(const Offsets&)>& body, size_t level = 0) {
  std::optional<Loop> innermost;
  const auto trip = [&](Value* counter, const Values&) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const int64_t stride = nest.strides(i)[level];
      if (stride != 0) offsets[i] = offsets[i] + Scalar(b, counter) * b.index(stride);
    }
    level + 1 == nest.sizes().size() ? body(offsets) : void(innermost = build_nest(b, nest, offsets, body, level + 1));
    return Values{};
  };
  const Loop loop = expr::build_for(b, b.index(0).value(), b.index(nest.sizes()[level]).value(), 1, {}, trip);
  return innermost.value_or(loop);
}

/// Applies `add_product` for each k below `count`, to several independent `accumulators`, and sums those.
Scalar sum_of_products(RegionBuilder& b, Scalar zero, int64_t count, int64_t accumulators,
                       const std::function<Scalar(Scalar k, Scalar sum)>& add_product) {
  const int64_t step = accumulators * std::min(kUnrollK, count / accumulators), end = count / step * step;
  const auto trip = [&](Value* k, Values sums) {
    for (int64_t i = 0; i < step; ++i) {
      Value*& sum = sums[i % accumulators];
      sum = add_product(Scalar(b, k) + b.index(i), {b, sum}).value();
    }
    return sums;
  };
  const Loop loop =
      expr::build_for(b, b.index(0).value(), b.index(end).value(), step, Values(accumulators, zero.value()), trip);
  Scalar total(b, loop.op().result());
  for (int64_t i = 1; i < accumulators; ++i) total = total + Scalar(b, loop.op().result(i));
  for (int64_t k = end; k < count; ++k) total = add_product(b.index(k), total);
  return total;
}

/// Vectorises along K where both operands are dense along it, and otherwise along N.
void lower_matmul(RegionBuilder& b, const Operation& op) {
  const Value *left = op.operand(0), *right = op.operand(1);
  const tensor::MatmulShape matmul = tensor::matmul_shape(op, left->type(), right->type());
  const int64_t m = matmul.rows.value(), n = matmul.columns.value(), k = matmul.depth.value();
  const DType dtype = left->dtype();
  if (!is_float(dtype) || k == 0 || element_count(shape_of(op.result())) * k > kMaxMultiplications) {
    throw Declined("a matmul is large, empty or of integers");
  }
  Shape shape = constant_values(matmul.batch).value();
  const auto strides_of = [&](const Dims& batch, int64_t matrix, int64_t along_m, int64_t along_n) {
    Ints strides = broadcast_strides(constant_values(batch).value(), shape);
    for (int64_t& stride : strides) stride *= matrix;
    strides.insert(strides.end(), {along_m, along_n});
    return strides;
  };
  const Ints left_strides = strides_of(matmul.left_batch, m * k, matmul.left_transposed ? 1 : k, 0),
             right_strides = strides_of(matmul.right_batch, k * n, 0, matmul.right_transposed ? k : 1);
  const int64_t left_step = matmul.left_transposed ? m : 1, right_step = matmul.right_transposed ? 1 : n;
  shape.insert(shape.end(), {m, n});
  const LoopNest nest(shape, {left_strides, right_strides, dense_strides(shape)});
  const bool along_k = left_step == 1 && right_step == 1;
  if (along_k && k > kMaxSmallElements) throw Declined("a dot product is long");

  const Scalar zero = b.index(0).cast(wide(dtype));
  const Loop innermost = build_nest(b, nest, Offsets(3, b.index(0)), [&](const Offsets& at) {
    const auto add_product = [&](Scalar i, Scalar sum) {
      const Scalar x = b.load(b.buffer_of(left), at[0] + i * b.index(left_step)).widened(),
                   y = b.load(b.buffer_of(right), at[1] + i * b.index(right_step)).widened();
      return along_k ? sum + x * y : fma(x, y, sum);
    };
    Scalar total = zero;
    if (along_k) {
      const auto trip = [&](Value* i, const Values& sum) { return Values{add_product({b, i}, {b, sum[0]}).value()}; };
      const Loop dot = expr::build_for(b, b.index(0).value(), b.index(k).value(), 1, {zero.value()}, trip);
      fused::vectorize_whole(dot);
      total = {b, dot.op().result()};
    } else {
      const int64_t registers = (nest.columns() * static_cast<int64_t>(size_of(wide(dtype))) - 1) / vector_bytes() + 1;
      total = sum_of_products(b, zero, k, std::clamp<int64_t>(kAccumulators / registers, 1, k), add_product);
    }
    b.store(b.buffer_of(op.result()), at[2], total.cast(dtype));
  });
  if (!along_k) fused::vectorize_whole(innermost);
}

/// Element `i` of a list of bounds.
Dim known_bound(const Value* bounds, int64_t i) {
  const auto& elements = bounds->facts().elements;
  if (!elements || !(*elements)[i].is_constant()) throw Declined("the bounds of an update are not known");
  return (*elements)[i];
}

/// A large tensor is updated in place, which the memory plan allows. A small one is copied first.
void lower_update_slice(RegionBuilder& b, const Operation& op) {
  const Value *x = op.operand(0), *value = op.operand(1);
  const Ints axes = tensor::distinct_axes(x->type(), op.attr(kAxesAttr)),
             indexed = tensor::distinct_axes(x->type(), op.attr(kIndexedAttr));
  const Shape whole = shape_of(x);
  const Ints whole_strides = dense_strides(whole);
  Shape shape;
  Ints strides;
  Scalar start = b.index(0);
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    const int64_t i = std::ranges::find(axes, axis) - axes.begin(), stride = whole_strides[axis];
    if (std::ranges::count(indexed, axis) > 0) {
      const Scalar given = b.load(b.buffer_of(op.operand(2)), b.index(i)).cast(DType::I64);
      const Scalar size = b.parameter(whole[axis]), index = select(given < 0, given + size, given);
      b.fail_if(index.cast(DType::U64) >= size.cast(DType::U64), index_failure({op.describe()}),
                {given.value(), size.value()});
      start = start + index * b.index(stride);
      continue;
    }
    const bool is_sliced = i < std::ssize(axes);
    const int64_t step = is_sliced ? op.attr(kStepsAttr)[i] : 1;
    const auto [first, count] =
        is_sliced ? tensor::slice_range(whole[axis], known_bound(op.operand(2), i), known_bound(op.operand(3), i), step)
                  : tensor::SliceRange{0, whole[axis]};
    start = start + b.index(first.value() * stride);
    shape.push_back(count.value());
    strides.push_back(count == 1 ? 0 : step * stride);
  }
  Shape from = shape_of(value);
  while (from.size() > shape.size() && from.front() == 1) from.erase(from.begin());
  const auto broadcasts = [](int64_t size, int64_t to) { return size == 1 || size == to; };
  if (from.size() > shape.size() || !std::equal(from.rbegin(), from.rend(), shape.rbegin(), broadcasts) ||
      element_count(shape) == 0 || element_count(shape) > kMaxSmallElements) {
    throw Declined("an update is large or empty, or its value does not fit");
  }
  if (is_small(x)) {
    b.store(b.buffer_of(op.result()), b.whole(x), b.load(b.buffer_of(x), b.whole(x)));
  } else {
    b.bind(op.result(), b.buffer_of(x));
  }
  const auto copy = [&](const Offsets& at) {
    b.store(b.buffer_of(op.result()), at[0], b.load(b.buffer_of(value), at[1]));
  };
  fused::vectorize_whole(build_nest(b, {shape, {strides, broadcast_strides(from, shape)}}, {start, b.index(0)}, copy));
}

void lower_check(RegionBuilder& b, const Operation& op) {
  const Shape shape = shape_of(op.operand(1));
  const auto failure = [text = fmt::format("{}: {}", op.describe(), op.attr(kMessageAttr))](
                           const expr::Fault&, const Limits&) { throw Error(text); };
  build_nest(b, {shape, {dense_strides(shape)}}, {b.index(0)},
             [&](const Offsets& at) { b.fail_if(b.load(b.buffer_of(op.operand(1)), at[0]) == 0, failure); });
  b.bind(op.result(), b.buffer_of(op.operand(0)));
}

void lower_unfused(RegionBuilder& b, const Operation& op) {
  // Nothing overwrites a small tensor, so a copy can share its buffer.
  if (op.has(Trait::View) || kernel::is_copy(op)) return b.bind(op.result(), b.buffer_of(op.operand(0)));
  if (op.is(tensor::kMatmulOp)) return lower_matmul(b, op);
  if (op.is(tensor::kUpdateSliceOp)) return lower_update_slice(b, op);
  if (op.is(tensor::kCheckOp)) return lower_check(b, op);
  throw Declined("an op has no lowering for these operands");
}

}  // namespace

bool has_lowering(const Operation& op) {
  const auto names = {tensor::kIotaOp, tensor::kSplitOp, tensor::kMatmulOp, tensor::kUpdateSliceOp, tensor::kCheckOp};
  return op.def().formula || op.def().element || op.def().expand || kernel::is_copy(op) ||
         op.has(Trait::View | Trait::Reduces | Trait::Measures) ||
         std::ranges::any_of(names, [&](OpName name) { return op.is(name); });
}

void lower_tensor_ops(RegionBuilder& b, Block& block) {
  try {
    rewrite(block, decompose);
  } catch (const Error& error) {
    throw Declined(error.what());
  }
  std::vector<const Operation*> ops;
  for (const Operation& op : block) {
    if (op.has(Trait::Constant | Trait::Terminator)) continue;
    if (!op.has(Trait::View | Trait::InPlace) && !is_small(op.result())) throw Declined("a result is large");
    ops.push_back(&op);
  }
  const auto specialization_of = [&](const Value* tensor) { return specialization_in(block, tensor); };
  const std::vector<expr::Fusion> fusions = expr::find_fusions(ops, specialization_of, may_fuse);
  for (const Operation* op : ops) {
    const auto fusion =
        std::ranges::find_if(fusions, [&](const expr::Fusion& each) { return std::ranges::count(each.ops, op) > 0; });
    if (fusion == fusions.end()) {
      lower_unfused(b, *op);
    } else if (op == fusion->ops.back()) {
      lower_fusion(b, *fusion, specialization_of);
    }
  }
}

}  // namespace pirogue::jit
