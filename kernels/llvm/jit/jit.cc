#include "kernels/llvm/jit/jit.h"

#include <gnu/lib-names.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "kernels/llvm/jit/archive.h"
#include "kernels/llvm/jit/machine.h"
#include "support/disk_cache.h"
#include "support/error.h"
#include "support/fork.h"
#include "support/shared_by_key.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

void finish(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    // Without this, Intel targets split 512-bit vectors in two.
    function.addFnAttr("min-legal-vector-width", std::to_string(8 * vector_bytes()));
    if (const std::string cpu = tune_cpu(cpu_target()); !cpu.empty()) function.addFnAttr("tune-cpu", cpu);
  }
  std::string faults;
  llvm::raw_string_ostream out(faults);
  if (llvm::verifyModule(module, &out)) fail("generated code is invalid: {}", faults);
}

constexpr const char* kEntry = "kernel";

/// Compiles for one target, on any number of threads.
class Compiler {
 public:
  explicit Compiler(const CpuTarget& target) : target_(target), builder_(machine_for(target)) {}

  const CpuTarget& target() const { return target_; }

  /// The module of what `generate` builds, as an object file or as assembly, or else as IR.
  std::string emit(const Generator& generate, std::optional<llvm::CodeGenFileType> type) {
    auto machine = take_machine();
    llvm::LLVMContext context;
    llvm::Module module("pirogue", context);
    module.setDataLayout(machine->createDataLayout());
    module.setTargetTriple(machine->getTargetTriple().str());
    if (llvm::Function* function = generate(module)) function->setName(kEntry);
    finish(module);
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream out(bytes);
    if (type) {
      llvm::legacy::PassManager passes;
      machine->addPassesToEmitFile(passes, out, nullptr, *type);
      passes.run(module);
    } else {
      out << module;
    }
    const std::scoped_lock lock(mutex_);
    idle_machines_.push_back(std::move(machine));
    return std::string(bytes);
  }

 private:
  /// A machine serves one thread at a time, and takes a while to make.
  std::unique_ptr<llvm::TargetMachine> take_machine() {
    const std::scoped_lock lock(mutex_);
    if (idle_machines_.empty()) return checked(builder_.createTargetMachine());
    auto machine = std::move(idle_machines_.back());
    idle_machines_.pop_back();
    return machine;
  }

  CpuTarget target_;
  llvm::orc::JITTargetMachineBuilder builder_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_machines_;
};

/// For `cpu_target()`.
Compiler& the_compiler() {
  static auto& compilers = *new std::list<Compiler>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(compilers, cpu_target(), &Compiler::target);
  return found == compilers.end() ? compilers.emplace_back(cpu_target()) : *found;
}

class Jit {
 public:
  Jit() {
    auto machine = machine_for(host_target());
    jit_ = checked(llvm::orc::LLJITBuilder()
                       .setJITTargetMachineBuilder(machine)
                       .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                       .create());
    // A program that opens Pirogue with dlopen may not have the maths library among its global symbols.
    jit_->getProcessSymbolsJITDylib()->addGenerator(
        checked(llvm::orc::DynamicLibrarySearchGenerator::Load(LIBM_SO, jit_->getDataLayout().getGlobalPrefix())));
    key_prefix_ = fmt::format("{} LLVM {} {} {} {}\n", this_build(), LLVM_VERSION_STRING, machine.getCPU(),
                              tune_cpu(host_target()), machine.getFeatures().getString());
  }

  std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate) {
    // The caches hold only the host's code.
    if (cpu_target() != host_target()) {
      if (!std::ranges::all_of(required_features(cpu_target()), host_has)) {
        fail("code for {} cannot run on this CPU", cpu_target().name);
      }
      return load(portable_object(generate));
    }
    return alive_.find_or(key, [&] {
      if (const auto object = archive_.find(key)) return load(*object);
      return load(disk_.find_or(key_prefix_ + key, [&] { return portable_object(generate); }));
    });
  }

 private:
  std::shared_ptr<const Code> load(std::string_view object) {
    const std::scoped_lock lock(mutex_);
    llvm::orc::JITDylib& library = checked(jit_->createJITDylib(std::to_string(loaded_++)));
    const std::shared_ptr<void> owner(nullptr, [this, &library](void*) {
      const ForkGuard guard;
      llvm::consumeError(jit_->getExecutionSession().removeJITDylib(library));
    });
    check(jit_->addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    return std::make_shared<Code>(Code{checked(jit_->lookup(library, kEntry)).toPtr<void*>(), owner});
  }

  std::unique_ptr<llvm::orc::LLJIT> jit_;
  Archive archive_;
  DiskCache disk_{DiskCache::folder_for("llvm")};
  /// All but a kernel's own key that decides its code, so that no build can take another's code for its own.
  std::string key_prefix_;
  SharedByKey<Code> alive_;

  std::mutex mutex_;
  size_t loaded_ = 0;
};

// Never destroyed: a program that lives until exit frees its code after this library's statics are gone.
Jit& the_jit() {
  static Jit& jit = *new Jit;
  return jit;
}

}  // namespace

void set_name(llvm::Function* function, const std::string& name) { function->setName(name); }

std::string show(Language language, const std::function<void(llvm::Module&)>& generate) {
  return the_compiler().emit(
      [&](llvm::Module& module) {
        generate(module);
        return nullptr;
      },
      language == Language::Ir ? std::nullopt : std::optional(llvm::CodeGenFileType::AssemblyFile));
}

std::string portable_object(const Generator& generate) {
  return the_compiler().emit(generate, llvm::CodeGenFileType::ObjectFile);
}

std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate) {
  return the_jit().compile(key, generate);
}

}  // namespace pirogue::jit
