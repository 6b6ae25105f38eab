// Kernels generated from `expr`.

#include "dialects/attributes.h"
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/reduction_grid.h"
#include "kernels/cuda/source.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/fused/source_writer.h"

namespace pirogue::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int kShownCapability = 90;
/// Recompute rather than store: a GPU thread has cheap arithmetic and little local memory.
constexpr expr::Reuse kReuse = expr::Reuse::ComputedAgain;

static_assert(sizeof(Fault) == sizeof(expr::Fault));

/// One specialisation of a fusion.
class Generated {
 public:
  explicit Generated(expr::LoopKernel kernel)
      : tensors_(kernel.tensors),
        checks_(kernel.checks),
        sizes_(kernel.sizes),
        schedule_(fused::schedule_for_gpu(kernel, kVectorBytes)),
        function_(generated_function(cuda_function(kernel, schedule_, "fusion"), "fusion")) {}

  fused::Step operator()(const Signature& signature, fused::Addresses& addresses) const {
    Queue& queue = Queue::of(signature);
    const Ints sizes = fused::evaluate_sizes(sizes_, signature.values);
    const int64_t rows = schedule_.rows(sizes);
    Words words = words_of(schedule_.row_length ? reduction_grid(queue, rows, schedule_.row_length(sizes),
                                                                 schedule_.is_dense_along_rows, schedule_.has_one_pass)
                                                : ReductionGrid{grid_for(rows)});
    const size_t first_buffer = words.size();
    std::vector<fused::Address> buffers;
    for (const Value* tensor : tensors_) buffers.push_back(addresses.of(tensor));
    words.resize(first_buffer + buffers.size());
    if (!checks_.empty()) append_words(words, queue.signals().fault_of(checks_));
    words.insert(words.end(), sizes.begin(), sizes.end());
    return [=, this, &queue](const Call& call) mutable {
      for (size_t i = 0; i < buffers.size(); ++i) {
        words[first_buffer + i] = reinterpret_cast<int64_t>(buffers[i].in_call(call));
      }
      queue.add(function_, words);
    };
  }

 private:
  std::vector<const Value*> tensors_;
  std::vector<const Operation*> checks_;
  std::vector<expr::LoopKernel::Size> sizes_;
  fused::GpuSchedule schedule_;
  std::shared_ptr<const Task> function_;
};

bool is_written_into_code(const Operation& op, size_t operand) {
  const Weight* constant = op.operand(operand)->constant();
  return constant && constant->size() == 1;
}

/// Calls `visit` with the comment and the source of each fusion that runs on the device.
void for_each_source(const Program& program, const std::function<void(const std::string&, const std::string&)>& visit) {
  fused::for_each_loop_kernel(program, kReuse,
                              [&](const std::string& name, const Operation& call, expr::LoopKernel& kernel) {
                                if (call.attr(kDeviceAttr).empty()) return;
                                const fused::GpuSchedule schedule = fused::schedule_for_gpu(kernel, kVectorBytes);
                                visit(fused::describe(name, call, kernel), cuda_function(kernel, schedule, name));
                              });
}

}  // namespace

Kernel compile_fusion(const Site& site) {
  return fused::compile_fusion(
      site, [](const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of) -> fused::Piece {
        const auto context = fused::loop_context();
        return Generated(expr::to_loops(fusion, specialization_of, *context, kReuse));
      });
}

Kernels fusion_kernels() {
  const KernelDef fusion = {.op = std::string(kFusion),
                            .dtypes = kEveryDType,
                            .compile = compile_fusion,
                            .reads_on_host = is_written_into_code};
  return {fusion, fused::for_unranked_reductions(fusion)};
}

std::string emit_cuda(const Program& program) {
  std::string text = prelude();
  for_each_source(program,
                  [&](const std::string& comment, const std::string& source) { text += '\n' + comment + source; });
  return text;
}

std::string emit_ptx(const Program& program) {
  std::string text;
  for_each_source(program, [&](const std::string& comment, const std::string& source) {
    text += comment + compile_to_ptx(prelude() + source, kShownCapability) + '\n';
  });
  return text;
}

}  // namespace pirogue::cuda
