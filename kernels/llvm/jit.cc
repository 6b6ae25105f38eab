#include "kernels/llvm/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>
#include <unordered_map>

#include "kernels/cpu.h"
#include "pir/error.h"

namespace pirogue::jit {
namespace {

void check(llvm::Error error) {
  if (error) fail("LLVM failed: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

llvm::orc::JITTargetMachineBuilder target() {
  auto machine = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
  if (is_isa_limited()) machine.setCPU(cpu_isa() == Isa::Avx2 ? "x86-64-v3" : "x86-64").setFeatures("");
  return machine;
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

struct Unit {
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
  llvm::Function* function;
};

class Jit {
 public:
  Jit() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    jit_ = checked(llvm::orc::LLJITBuilder()
                       .setJITTargetMachineBuilder(target())
                       .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                       .create());
  }

  Unit generate_unit(const Generator& generate) const {
    Unit unit = {std::make_unique<llvm::LLVMContext>()};
    unit.module = std::make_unique<llvm::Module>("pirogue", *unit.context);
    unit.module->setDataLayout(jit_->getDataLayout());
    unit.module->setTargetTriple(jit_->getTargetTriple().str());
    unit.function = generate(*unit.module);
    return unit;
  }

  std::shared_ptr<const Code> compile(const std::string& key, const std::function<Unit()>& make_unit) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(alive_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<const Code> code = alive_[key].lock();
    if (!code) alive_[key] = code = build(make_unit());
    return code;
  }

 private:
  std::shared_ptr<const Code> build(Unit unit) {
    auto& [context, module, function] = unit;
    const std::string name = fmt::format("kernel{}", compiled_++);
    function->setName(name);
    finish(*module);
    const llvm::orc::ResourceTrackerSP tracker = jit_->getMainJITDylib().createResourceTracker();
    check(jit_->addIRModule(tracker, {std::move(module), std::move(context)}));
    const std::shared_ptr<void> owner(nullptr, [tracker](void*) { llvm::consumeError(tracker->remove()); });
    return std::make_shared<Code>(Code{checked(jit_->lookup(name)).toPtr<void*>(), owner});
  }

  std::unique_ptr<llvm::orc::LLJIT> jit_;

  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Code>> alive_;
  size_t compiled_ = 0;
};

// Never destroyed: a program that lives until exit frees its code after this library's statics are gone.
Jit& the_jit() {
  static Jit& jit = *new Jit;
  return jit;
}

}  // namespace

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

std::shared_ptr<const Code> compile(const std::string& key, const Generator& generate) {
  return the_jit().compile(key, [&] { return the_jit().generate_unit(generate); });
}

std::shared_ptr<const Code> compile(const Generator& generate) {
  Unit unit = the_jit().generate_unit(generate);
  std::string text;
  llvm::raw_string_ostream(text) << *unit.module;
  return the_jit().compile(text, [&] { return std::move(unit); });
}

}  // namespace pirogue::jit
