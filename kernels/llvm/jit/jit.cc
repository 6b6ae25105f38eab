#include "kernels/llvm/jit/jit.h"

#include <gnu/lib-names.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "kernels/llvm/jit/archive.h"
#include "support/disk_cache.h"
#include "support/error.h"
#include "support/fork.h"
#include "support/shared_by_key.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

void check(llvm::Error error) {
  if (error) fail("LLVM failed: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

llvm::orc::JITTargetMachineBuilder target() {
  auto machine = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
  if (cpu_target().march) machine.setCPU(cpu_target().march).setFeatures(cpu_target().features);
  return machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
}

void finish(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    // Without this, Intel targets split 512-bit vectors in two.
    function.addFnAttr("min-legal-vector-width", std::to_string(8 * vector_bytes()));
  }
  std::string faults;
  llvm::raw_string_ostream out(faults);
  if (llvm::verifyModule(module, &out)) fail("generated code is invalid: {}", faults);
}

constexpr const char* kEntry = "kernel";

struct Unit {
  std::unique_ptr<llvm::LLVMContext> context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module = std::make_unique<llvm::Module>("pirogue", *context);
};

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    auto machine = target();
    jit_ = checked(llvm::orc::LLJITBuilder()
                       .setJITTargetMachineBuilder(machine)
                       .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                       .create());
    // A program that opens Pirogue with dlopen may not have the maths library among its global symbols.
    jit_->getProcessSymbolsJITDylib()->addGenerator(
        checked(llvm::orc::DynamicLibrarySearchGenerator::Load(LIBM_SO, jit_->getDataLayout().getGlobalPrefix())));
    key_prefix_ = fmt::format("{} LLVM {} {} {}\n", this_build(), LLVM_VERSION_STRING, machine.getCPU(),
                              machine.getFeatures().getString());
  }

  Unit generate_unit(const Generator& generate) const {
    Unit unit;
    unit.module->setDataLayout(jit_->getDataLayout());
    unit.module->setTargetTriple(jit_->getTargetTriple().str());
    if (llvm::Function* function = generate(*unit.module)) function->setName(kEntry);
    return unit;
  }

  std::shared_ptr<const Code> compile(const std::string& key, const std::function<Unit()>& make_unit) {
    return alive_.find_or(key, [&] {
      if (const auto object = archive_.find(key)) return load(*object);
      return load(disk_.find_or(key_prefix_ + key, [&] { return object_of(*make_unit().module); }));
    });
  }

  std::string object_of(llvm::Module& module) {
    finish(module);
    auto machine = take_machine();
    std::string object = checked(llvm::orc::SimpleCompiler(*machine)(module))->getBuffer().str();
    const std::scoped_lock lock(mutex_);
    idle_machines_.push_back(std::move(machine));
    return object;
  }

 private:
  /// A machine serves one thread at a time, and takes a while to make.
  std::unique_ptr<llvm::TargetMachine> take_machine() {
    const std::scoped_lock lock(mutex_);
    if (idle_machines_.empty()) return checked(target().createTargetMachine());
    auto machine = std::move(idle_machines_.back());
    idle_machines_.pop_back();
    return machine;
  }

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
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_machines_;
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
  const Unit unit = the_jit().generate_unit([&](llvm::Module& module) {
    generate(module);
    return nullptr;
  });
  finish(*unit.module);
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream out(text);
  if (language == Language::Ir) {
    out << *unit.module;
  } else {
    const auto machine = checked(target().createTargetMachine());
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*unit.module);
  }
  return std::string(text);
}

std::string portable_object(const Generator& generate) {
  const Unit unit = the_jit().generate_unit(generate);
  llvm::Function* function = unit.module->getFunction(kEntry);
  function->addFnAttr("target-cpu", isa_level());
  function->addFnAttr("target-features", "");
  return the_jit().object_of(*unit.module);
}

std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate) {
  return the_jit().compile(key, [&] { return the_jit().generate_unit(generate); });
}

}  // namespace pirogue::jit
