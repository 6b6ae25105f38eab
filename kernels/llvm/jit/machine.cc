#include "kernels/llvm/jit/machine.h"

#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

namespace pirogue::jit {
namespace {

void initialize_x86() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
}

void initialize_aarch64() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

llvm::orc::JITTargetMachineBuilder with_required_features(const CpuTarget& target) {
  const bool is_arm = target.architecture == Architecture::Aarch64;
  llvm::orc::JITTargetMachineBuilder machine(
      llvm::Triple(is_arm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu"));
  machine.setCPU(is_arm ? "generic" : isa_target(target.architecture, target.isa).name);
  return machine.addFeatures(required_features(target));
}

}  // namespace

llvm::orc::JITTargetMachineBuilder machine_for(const CpuTarget& target) {
  static std::once_flag x86, aarch64;
  target.architecture == Architecture::Aarch64 ? std::call_once(aarch64, initialize_aarch64)
                                               : std::call_once(x86, initialize_x86);
  auto machine = target.host_use == HostUse::AllFeatures ? checked(llvm::orc::JITTargetMachineBuilder::detectHost())
                                                         : with_required_features(target);
  return machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
}

std::string tune_cpu(const CpuTarget& target) {
  static const std::string host = llvm::sys::getHostCPUName().str();
  if (target.host_use == HostUse::Tuning) return host;
  // LLVM's generic Arm core is a small one that runs in order.
  return target.architecture == Architecture::Aarch64 ? "neoverse-n1" : "";
}

}  // namespace pirogue::jit
