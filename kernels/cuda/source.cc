#include "kernels/cuda/source.h"

#include <map>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/transforms/legalize.h"
#include "kernels/cuda/arguments.h"
#include "kernels/fused/source_writer.h"

namespace pirogue::cuda {
namespace {

class CudaWriter : public fused::SourceWriter {
  void write_op(const Operation& op) override {
    if (op.has_attr(kAlignedAttr) && op.attr(kAlignedAttr)) return write_vector_access(op);
    if (op.is(expr::kAllReduceOp)) return write_all_reduce(op);
    if (op.is(expr::kCastOp) && is_half(op.operand(0)->dtype())) return convert(op, "widen", op.operand(0)->dtype());
    if (op.is(expr::kCastOp) && is_half(op.result()->dtype())) return convert(op, "narrow", op.result()->dtype());
    SourceWriter::write_op(op);
  }

  // Unrolling a reduction keeps several loads in flight. Other loops are short or have large bodies.
  void annotate_loop(const Operation& loop) override {
    line(fmt::format("#pragma unroll {}", is_scalar_reduction(loop) ? 4 : 1));
  }

  static bool is_scalar_reduction(const Operation& loop) {
    return !loop.results().empty() && !loop.parent() && expr::loops_in(loop.region()).empty();
  }

  void convert(const Operation& op, std::string_view way, DType half) {
    define(op.result(), fmt::format("{}_{}({})", way, half, lane_of(op.operand(0))));
  }

  void write_vector_access(const Operation& op) {
    const std::string address = fmt::format("{} + {}[0]", name_of(op.operand(0)), name_of(op.operand(1)));
    if (op.is(expr::kStoreOp)) return line(fmt::format("store_vector({}, {});", address, name_of(op.operand(2))));
    const std::string loaded = fmt::format("load_vector<{}>({})", expr::lanes_of(op.result()), address);
    if (op.result()->dtype() != DType::Bool) return declare(op.result(), loaded);
    line(fmt::format("const auto {}_bytes = {};", name_of(op.result()), loaded));
    define(op.result(), fmt::format("{}_bytes[lane] != 0", name_of(op.result())));
  }

  void write_all_reduce(const Operation& op) {
    const Value* total = op.result();
    declare(total, name_of(op.operand(0)));
    const std::string combined =
        fmt::format("op::{}(a, b){}", op.attr(kWithAttr), total->dtype() == DType::Bool ? " != 0" : "");
    line(fmt::format("if (!group.all_reduce({0}, {1}({2}), []({1} a, {1} b) -> {1} {{ return {3}; }})) return;",
                     name_of(total), type_of(total),
                     fused::literal(expr::identity_of(*expr::meaning_of(op), total->dtype())), combined));
  }
};

}  // namespace

std::string_view device_source(std::string_view file) {
  static const std::map<std::string_view, std::string_view> files = {
#include "device_sources.inc"
  };
  return files.at(file);
}

const std::string& prelude() {
  static const std::string text =
      fmt::format("{}{}\n{}\n{}\n{}", device_source("head.cuh"), fused::source_ops(), device_source("arguments.h"),
                  device_source("common.cuh"), device_source("thread_group.cuh"));
  return text;
}

std::string kernel_head(std::string_view name, std::string_view type) {
  return fmt::format("extern \"C\" __global__ void __launch_bounds__({}) {}(const {} arguments)", kBlockThreads, name,
                     type);
}

std::string template_type(DType dtype) {
  return is_half(dtype) ? std::string(name_of(dtype)) : fused::element_type(dtype);
}

std::string type_of_size(size_t bytes) {
  return bytes > sizeof(uint64_t) ? "Pack<uint64_t, 2>" : fmt::format("uint{}_t", 8 * bytes);
}

std::string cuda_function(expr::LoopKernel& kernel, const fused::GpuSchedule& schedule, std::string_view name) {
  Program& loops = kernel.program;
  const size_t size_count = kernel.sizes.size();
  expr::expand_integer_ops(loops.body());
  expr::expand_half_casts(loops.body(), DType::F32);
  const std::string type = fmt::format("{}_arguments", name);
  std::string sizes;
  for (size_t i = 0; i < size_count; ++i) sizes += fmt::format("arguments.sizes[{}], ", i);
  Strings first_lines = {"const auto& buffers = arguments.buffers;"};
  if (schedule.row_length) first_lines.emplace_back("const ThreadGroup group(arguments.thread_groups);");
  sizes += schedule.row_length ? "group.row(), group.lane(), group.lanes(), group.rank()" : "thread_index()";
  first_lines.push_back(fmt::format("[[maybe_unused]] const int64_t sizes[] = {{{}}};", sizes));
  return fmt::format("struct {} {{\n  ThreadGroups thread_groups;\n  void* buffers[{}];\n{}}};\n", type,
                     loops.inputs().size(), size_count > 0 ? fmt::format("  int64_t sizes[{}];\n", size_count) : "") +
         CudaWriter().write(loops.body(), kernel_head(name, type), first_lines);
}

}  // namespace pirogue::cuda
