// Shaders generated from `expr`.

#include <algorithm>
#include <utility>

#include "dialects/expr/ops.h"
#include "dialects/tensor/ops.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/fused/gpu_schedule.h"
#include "kernels/fused/source_writer.h"
#include "kernels/fused/thread_groups.h"
#include "kernels/vulkan/glsl_writer.h"
#include "kernels/vulkan/kernels.h"
#include "kernels/vulkan/launch.h"
#include "kernels/vulkan/queue.h"
#include "pir/walk.h"

namespace pirogue::vulkan {
namespace {

constexpr expr::Reuse kReuse = expr::Reuse::ComputedAgain;
/// Above this many iterations per thread, add threads to the row, even at the cost of coalescing.
constexpr int64_t kMaxTripsPerThread = 1024;
/// Bounds on the loop iterations of `fmodf` and `powf`.
constexpr int64_t kRemainderTrips = 280, kPowerTrips = 6;

/// Indices are computed in 32 bits, unless the data needs more.
bool needs_int64(const std::vector<const Operation*>& ops, const expr::LoopKernel& kernel) {
  const auto is_long = [](const Value* value) { return size_of(value->dtype()) == 8 || value->dtype() == DType::U32; };
  return std::ranges::any_of(kernel.tensors, is_long) ||
         std::ranges::any_of(ops, [&](const Operation* op) { return is_long(op->result()); });
}

/// Its parameters are `lanes`, `spacing` and the kernel's sizes.
Shader shader_of(const std::vector<const Operation*>& ops, expr::LoopKernel& kernel, bool has_thread_groups) {
  Shader shader = {.parameter_words = 2 + kernel.sizes.size(), .has_int64 = needs_int64(ops, kernel)};
  for (const Value* input : kernel.program.inputs()) {
    const auto stores = [](const Use& use) { return use.user->is(expr::kStoreOp); };
    shader.buffers.push_back({input->name(), input->dtype(), std::ranges::any_of(input->uses(), stores)});
    shader.has_float64 = shader.has_float64 || input->dtype() == DType::F64;
  }
  shader.body =
      fmt::format("PARAMETERS {{ int lanes, spacing, sizes[{}]; }};\n", std::max<size_t>(kernel.sizes.size(), 1));
  Strings sizes, first_lines = {"int row = thread_index();"};
  for (size_t i = 0; i < kernel.sizes.size(); ++i) sizes.push_back(fmt::format("sizes[{}]", i));
  sizes.insert(sizes.end(), {"row", "lane", "lanes", "lane"});
  if (has_thread_groups) {
    first_lines = {"int lane = local_index() / spacing % lanes;",
                   "int row = thread_index() / (spacing * lanes) * spacing + local_index() % spacing;"};
  }
  write_function(shader, "void main()", first_lines, kernel.program, sizes);
  return shader;
}

/// A thread's loop iterations per element of its row.
int64_t trips_per_element(Block& kernel) {
  int64_t trips = 0;
  walk(kernel, [&](const Operation& op) {
    const bool is_remainder = op.is(expr::kRemOp) && is_float(op.result()->dtype());
    trips += is_remainder ? kRemainderTrips : op.is(expr::kPowOp) ? kPowerTrips : op.is(expr::kForOp) ? 1 : 0;
  });
  return trips;
}

/// One specialisation of a fusion.
class Generated {
 public:
  Generated(const expr::Fusion& fusion, expr::LoopKernel kernel)
      : tensors_(kernel.tensors),
        checks_(kernel.checks),
        sizes_(kernel.sizes),
        schedule_(fused::schedule_for_gpu(kernel, 0)),
        trips_per_element_(trips_per_element(kernel.program.body())),
        shader_(shader_of(fusion.ops, kernel, schedule_.row_length != nullptr)) {}

  fused::Step operator()(const Signature& signature, fused::Addresses& addresses) const {
    Queue& queue = Queue::of(signature);
    Ints sizes = fused::evaluate_sizes(sizes_, signature.values);
    const int64_t rows = schedule_.rows(sizes), lanes = lanes_for(queue.gpu(), rows, sizes);
    sizes.insert(sizes.begin(), {lanes, schedule_.is_dense_along_rows ? 1 : kGroupThreads / lanes});
    std::vector<fused::Address> buffers_at;
    std::vector<Access> accesses;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      addresses.scratch(rounded_up(addresses.scratch_bytes(), kAlignment) - addresses.scratch_bytes());
      buffers_at.push_back(addresses.of(tensors_[i]));
      accesses.push_back({nullptr, bytes_of(signature.values.at(tensors_[i]).type), shader_.buffers[i].is_written});
    }
    if (!checks_.empty()) accesses.push_back(queue.fault_of(checks_));
    return
        [=, this, &queue, words = parameter_words(sizes), groups = parts_of(rows, kGroupThreads / lanes),
         pipeline = &pipeline_of(queue.gpu(), shader_), aliases = Ints(accesses.size(), -1)](const Call& call) mutable {
          for (size_t i = 0; i < buffers_at.size(); ++i) accesses[i].address = buffers_at[i].in_call(call);
          if (find_aliases(accesses, aliases)) pipeline = &pipeline_of(queue.gpu(), in_place(aliases));
          std::vector<Access> bindings;
          for (size_t i = 0; i < accesses.size(); ++i) {
            if (aliases[i] < 0) bindings.push_back(accesses[i]);
          }
          queue.dispatch(*pipeline, std::move(bindings), words, groups);
        };
  }

 private:
  int64_t lanes_for(const Gpu& gpu, int64_t rows, const Ints& sizes) const {
    if (!schedule_.row_length) return 1;
    const int64_t length = schedule_.row_length(sizes);
    int64_t lanes = fused::thread_group_size(rows, length, schedule_.is_dense_along_rows, kGroupThreads);
    while (lanes < kGroupThreads && length > lanes * kMaxTripsPerThread) lanes *= 2;
    if (rows * lanes > INT32_MAX / 2) throw Declined("a shader would have more than 2^30 threads");
    require_trips(gpu, (parts_of(length, lanes) + 1) * trips_per_element_);
    return lanes;
  }

  /// Sets each input's alias to the output that shares its memory, or -1. Returns true if any changed.
  static bool find_aliases(const std::vector<Access>& accesses, Ints& aliases) {
    bool has_changed = false;
    for (size_t i = 0; i < accesses.size(); ++i) {
      const auto output = std::ranges::find_if(accesses, [&](const Access& other) {
        return other.is_written && !accesses[i].is_written && other.address == accesses[i].address;
      });
      const int64_t alias = output == accesses.end() ? -1 : output - accesses.begin();
      if (std::exchange(aliases[i], alias) != alias) has_changed = true;
    }
    return has_changed;
  }

  /// In-place operands must share a binding: a driver may assume that two do not alias, and move a load past a store.
  Shader in_place(const Ints& aliases) const {
    Shader shader = shader_;
    for (size_t i = 0; i < aliases.size(); ++i) {
      if (aliases[i] >= 0) shader.buffers[i].alias = shader.buffers[aliases[i]].name;
    }
    return shader;
  }

  std::vector<const Value*> tensors_;
  std::vector<const Operation*> checks_;
  std::vector<expr::LoopKernel::Size> sizes_;
  fused::GpuSchedule schedule_;
  int64_t trips_per_element_;
  Shader shader_;
};

Kernel compile_fusion(const Site& site) {
  return with_cpu_fallback(fused::compile_fusion(
      site, [](const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of) -> fused::Piece {
        const auto context = fused::loop_context();
        return Generated(fusion, expr::to_loops(fusion, specialization_of, *context, kReuse));
      }));
}

bool is_written_into_code(const Operation& op, size_t operand) {
  const Weight* constant = op.operand(operand)->constant();
  return constant && constant->size() == 1;
}

}  // namespace

Kernels fusion_kernels() {
  const KernelDef fusion = {.op = std::string(kFusion),
                            .dtypes = kEveryDType,
                            .compile = compile_fusion,
                            .reads_on_host = is_written_into_code};
  // A small gather is not fused, but should not force its operand to the host.
  KernelDef gather = fusion;
  gather.op = tensor::kGatherOp;
  gather.claim = [](Operation& op) {
    return !expr::is_fusible(op) && op.result()->type().has_rank() ? std::vector{&op} : std::vector<Operation*>{};
  };
  return {fusion, fused::for_unranked_reductions(fusion), gather};
}

std::string fusion_sources(const Program& program) {
  std::string text;
  fused::for_each_loop_kernel(program, kReuse,
                              [&](const std::string& name, const Operation& call, expr::LoopKernel& kernel) {
                                if (call.attr(kDeviceAttr).empty()) return;
                                text += fused::describe(name, call, kernel);
                                const bool has_thread_groups = fused::schedule_for_gpu(kernel, 0).row_length != nullptr;
                                try {
                                  text += shader_of(site_of(call).ops, kernel, has_thread_groups).source({}) + '\n';
                                } catch (const Declined& reason) {
                                  text += fmt::format("// It runs on the CPU, since {}.\n\n", reason.what());
                                }
                              });
  return text;
}

}  // namespace pirogue::vulkan
