#include "support/machine_code.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/text.h"
#include "support/thread_state.h"

namespace pirogue {
namespace {

template <class Function>
void* address(Function* function) {
  return reinterpret_cast<void*>(function);
}

/// All that generated code may call. Stored files rely on these names, so none may go.
void* library_function(const std::string& name) {
  using Unary = double(double);
  using Binary = double(double, double);
  // clang-format off
  const std::pair<std::string_view, void*> functions[] = {
      {"atan2", address<Binary>(atan2)},  {"atan2f", address(atan2f)},
      {"ceil", address<Unary>(ceil)},     {"ceilf", address(ceilf)},
      {"cos", address<Unary>(cos)},       {"cosf", address(cosf)},
      {"erf", address<Unary>(erf)},       {"erff", address(erff)},
      {"exp", address<Unary>(exp)},       {"expf", address(expf)},
      {"floor", address<Unary>(floor)},   {"floorf", address(floorf)},
      {"fmod", address<Binary>(fmod)},    {"fmodf", address(fmodf)},
      {"log", address<Unary>(log)},       {"logf", address(logf)},
      {"pow", address<Binary>(pow)},      {"powf", address(powf)},
      {"sin", address<Unary>(sin)},       {"sinf", address(sinf)},
      {"tanh", address<Unary>(tanh)},     {"tanhf", address(tanhf)},
      {"trunc", address<Unary>(trunc)},   {"truncf", address(truncf)},
      {"roundeven", address(roundeven)},  {"roundevenf", address(roundevenf)},
      {"fma", address<double(double, double, double)>(fma)}, {"fmaf", address(fmaf)},
      {"memcpy", address(memcpy)},        {"memmove", address(memmove)},  {"memset", address(memset)}};
  // clang-format on
  const auto* found = std::ranges::find(functions, name, &std::pair<std::string_view, void*>::first);
  if (found == std::end(functions)) fail("generated code calls {}, which the runtime does not have", quote(name));
  return found->second;
}

}  // namespace

MachineCode::MachineCode(CpuTarget target, const CodeImage& image)
    : target_(std::move(target)), entries_(image.entries) {
  const size_t size = image.bytes.size();
  const auto check_inside = [&](uint64_t offset, size_t bytes) {
    if (offset > size || size - offset < bytes) fail("a symbol lies outside the machine code");
  };
  for (const auto& [key, offset] : entries_) check_inside(offset, 1);
  if (size == 0) return;

  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  memory_ = {static_cast<char*>(pages), [size](char* first) { munmap(first, size); }};
  image.bytes.copy(memory_.get(), size);
  for (const auto& [name, offset] : image.imports) {
    const void* function = library_function(name);
    check_inside(offset, sizeof function);
    std::memcpy(memory_.get() + offset, static_cast<const void*>(&function), sizeof function);
  }
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
    fail("cannot make memory executable: {}", std::strerror(errno));
  }
  __builtin___clear_cache(memory_.get(), memory_.get() + size);
}

void* MachineCode::find(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : memory_.get() + found->second;
}

MachineCode::Scope::Scope(const MachineCode* code)
    : outer_code_(thread_state.code), outer_target_(thread_state.target) {
  if (!code) return;
  thread_state.code = code;
  thread_state.target = &code->target_;
}

MachineCode::Scope::~Scope() {
  thread_state.code = outer_code_;
  thread_state.target = outer_target_;
}

const MachineCode& MachineCode::current() { return *thread_state.code; }

}  // namespace pirogue
