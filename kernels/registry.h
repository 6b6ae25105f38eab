#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "kernels/kernel.h"
#include "pir/program.h"

namespace pirogue {

struct KernelKey {
  std::string op, backend;
  DType dtype;
  /// The op's attribute `layout`; empty for an op that has none.
  std::string layout;
  /// The dtype of each operand. A kernel may be registered for the first few, or with none for any.
  std::vector<DType> operands = {};

  auto operator<=>(const KernelKey&) const = default;
};

/// The key under which `backend` would hold a kernel for `op`. The dtype is the first float among the op's
/// results and operands, or else that of its first operand.
KernelKey key_of(const Operation& op, std::string backend);

/// The op name under which a back end registers its kernel for any fusion (`dialects/expr/fusion.h`).
inline constexpr std::string_view kFusion = "fusion";

/// The key that a `kernel.call` names.
KernelKey chosen_key(const Operation& call);

using SymbolValues = std::map<std::string, int64_t>;

/// What a kernel is given when its code is generated ahead of time.
struct Precompilation {
  /// Values that the symbols in the program's types are likely to have. The first set is empty, and each later one adds
  /// to the one before.
  std::vector<SymbolValues> likely_sizes;
  /// Adds the ELF object that `generate` gives, unless there is one with that key.
  std::function<void(const std::string& key, const std::function<std::string()>& generate)> add_code;
};

struct KernelDef {
  std::string op;
  std::vector<DType> dtypes;
  Kernel (*compile)(const Site&) = nullptr;
  std::vector<std::string> layouts = {""};
  /// The ops to compute together: `root`, then any later ones of its block that take each other's results in a
  /// chain that nothing else reads; and before it, any that only it reads. Empty to decline. A kernel without it takes
  /// every op with its key, alone.
  std::vector<Operation*> (*claim)(Operation& root) = nullptr;
  /// For a kernel on a device: whether it reads this operand of one of its ops on the host, as it does sizes. Such are
  /// the constants that it packs when it is compiled.
  bool (*reads_on_host)(const Operation& op, size_t operand) = nullptr;
  /// Whether it gets this constant operand of one of its ops from the `Weight`, when it is compiled or prepared. The
  /// executor then keeps no copy, and passes a null pointer in `Call::inputs`.
  bool (*packs)(const Operation& op, size_t operand) = nullptr;
  /// For a kernel with several algorithms: the one that it will use for these ops, which `kernel.call` shows.
  std::string (*algorithm)(const std::vector<Operation*>& ops) = nullptr;
  /// For a CPU kernel that reads a cache where it lies: for each input of the site, the axis whose length and capacity
  /// it takes from `Call::extents`, or -1; or an empty list. A launch must then serve every length up to the next power
  /// of two, and may not decline. No output's shape may depend on the length.
  Ints (*growing_axes)(const Site& site) = nullptr;
  /// For an op whose operands differ in dtype: each combination that it takes, from the first operand on.
  std::vector<std::vector<DType>> operand_dtypes = {{}};
  /// For a CPU kernel that generates code: several sites may be compiled at once, and prepared at once before the first
  /// call reaches them, for shapes that may never come.
  bool compiles_in_parallel = false;
  /// For a built-in kernel that generates code: generates that for all shapes, and gives `Site::descriptor`.
  std::string (*precompile)(const Site& site, const Precompilation&) = nullptr;

  bool needs_on_host(const Operation& user, size_t operand) const {
    return user.def().is_size_operand(operand) || (reads_on_host && reads_on_host(user, operand));
  }
};

/// Runs a kernel of the `expr` dialect. `buffers` holds its inputs, then memory for each `expr.alloc`, in order.
using LoopFunction = std::function<void(void* const* buffers, const int64_t* sizes)>;
/// Compiles such a kernel, whose allocations all stand at its top. It may change `loops`, and must not keep them.
using LoopCompiler = LoopFunction (*)(Program& loops);

/// Prints the code that is generated for a program at the stage `kernel`.
using Emitter = std::string (*)(const Program&);

struct Backend {
  std::string name;
  /// Higher is asked first. The one back end with priority 0 is the fallback, and runs every op.
  int priority = 0;
  std::vector<KernelDef> kernels;
  /// By the name of their language.
  std::map<std::string, Emitter> emitters;
  LoopCompiler compile_loops = nullptr;
  /// Null for the CPU. The back ends of one device share it.
  std::shared_ptr<const Device> device;
};

/// What a back end is told when it registers.
struct KernelOptions {
  /// Products of f32 may round their operands to 10 bits after the point, for a GPU's tensor cores.
  bool allows_tf32 = false;
};

class KernelRegistry {
 public:
  explicit KernelRegistry(KernelOptions options = {}) : options_(options) {}

  const KernelOptions& options() const { return options_; }
  void add(Backend backend);
  /// Adds to a back end that is there. A kernel in `reference` lets its op be folded, and takes the shapes that others
  /// decline.
  void add(const std::string& backend, const KernelDef& kernel);
  void remove(const std::string& backend);

  /// The one that names the most operands.
  const KernelDef* find(const KernelKey& key) const;
  /// Best first, so the fallback is last.
  const Strings& backends() const { return names_; }
  const std::string& fallback() const { return names_.back(); }
  /// Null if the back end has none.
  LoopCompiler loop_compiler(const std::string& backend) const { return backends_.at(backend).compile_loops; }
  /// Null for one that runs on the CPU.
  const Device* device_of(const std::string& backend) const { return backends_.at(backend).device.get(); }
  bool is_on_device(const std::string& backend) const { return device_of(backend) != nullptr; }
  /// Null if every back end runs on the CPU.
  const Device* device() const;
  const std::map<std::string, Emitter>& emitters() const { return emitters_; }

 private:
  KernelOptions options_;
  std::map<std::string, Backend> backends_;
  std::map<KernelKey, KernelDef> kernels_;
  std::map<std::string, Emitter> emitters_;
  Strings names_;
};

}  // namespace pirogue
