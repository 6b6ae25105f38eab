#include "kernels/llvm/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <map>
#include <mutex>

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
    jit_ = checked(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
  }

  Unit generate_unit(const Generator& generate) const {
    Unit unit = {std::make_unique<llvm::LLVMContext>()};
    unit.module = std::make_unique<llvm::Module>("pirogue", *unit.context);
    unit.module->setDataLayout(jit_->getDataLayout());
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
    function->addFnAttr(llvm::Attribute::NoUnwind);
    // Without this, Intel targets split 512-bit vectors in two.
    function->addFnAttr("min-legal-vector-width", std::to_string(vector_bits()));
    std::string faults;
    llvm::raw_string_ostream out(faults);
    if (llvm::verifyModule(*module, &out)) fail("generated code is invalid: {}", faults);

    const llvm::orc::ResourceTrackerSP tracker = jit_->getMainJITDylib().createResourceTracker();
    check(jit_->addIRModule(tracker, {std::move(module), std::move(context)}));
    const std::shared_ptr<void> owner(nullptr, [tracker](void*) { llvm::consumeError(tracker->remove()); });
    return std::make_shared<Code>(Code{checked(jit_->lookup(name)).toPtr<void*>(), owner});
  }

  std::unique_ptr<llvm::orc::LLJIT> jit_;

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Code>> alive_;
  size_t compiled_ = 0;
};

// Never destroyed: a program that lives until exit frees its code after this library's statics are gone.
Jit& the_jit() {
  static Jit& jit = *new Jit;
  return jit;
}

}  // namespace

unsigned vector_bits() {
  static const auto features = llvm::sys::getHostCPUFeatures();
  return features.lookup("avx512f") ? 512 : features.lookup("avx2") ? 256 : 128;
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
