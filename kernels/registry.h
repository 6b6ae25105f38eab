#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/kernel.h"
#include "pir/program.h"

namespace pirogue {

struct KernelKey {
  std::string op, backend;
  DType dtype;
  /// The op's attribute `layout`; empty for an op that has none.
  std::string layout;

  auto operator<=>(const KernelKey&) const = default;
};

/// The key under which `backend` would hold a kernel for `op`. The dtype is the first float among the op's
/// results and operands, or else that of its first operand.
KernelKey key_of(const Operation& op, std::string backend);

/// Where a back end's kernel for any fusion (`dialects/expr/fusion.h`) stands in the place of an op's name.
inline constexpr std::string_view kFusion = "fusion";

/// The key that a `kernel.call` names.
KernelKey chosen_key(const Operation& call);

struct KernelDef {
  std::string op;
  std::vector<DType> dtypes;
  Kernel (*compile)(const Site&) = nullptr;
  std::vector<std::string> layouts = {""};
  /// The ops to compute together: `root`, then any later ones of its block that take each other's results in a
  /// chain that nothing else reads. Empty to decline. A kernel without it takes every op with its key, alone.
  std::vector<Operation*> (*claim)(Operation& root) = nullptr;
  /// It claims only what it does best, and so is asked before the other kernels of any back end.
  bool is_specialist = false;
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
};

class KernelRegistry {
 public:
  void add(Backend backend);

  const KernelDef* find(const KernelKey& key) const;
  /// Best first, so the fallback is last.
  const Strings& backends() const { return names_; }
  const std::string& fallback() const { return names_.back(); }
  /// Null if the back end has none.
  LoopCompiler loop_compiler(const std::string& backend) const { return loop_compilers_.at(backend); }
  const std::map<std::string, Emitter>& emitters() const { return emitters_; }

 private:
  std::map<KernelKey, KernelDef> kernels_;
  std::map<std::string, Emitter> emitters_;
  std::map<std::string, LoopCompiler> loop_compilers_;
  Strings names_;
  std::vector<int> priorities_;
};

}  // namespace pirogue
