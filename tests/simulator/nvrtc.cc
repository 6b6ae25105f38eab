// NVRTC, whose "cubin" is a shared object for the host. The real one must accept each source too.

#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <vector>

#include "tests/simulator/calls.h"
#include "tests/simulator/temporary_file.h"

namespace pirogue::simulator {
namespace {

constexpr std::array kArchitectures = {75, 80, 86, 89, 90};

struct Program {
  static constexpr nvrtcResult kBadHandle = NVRTC_ERROR_INVALID_PROGRAM;

  std::string source, log, code;
  /// Only a real architecture gives a cubin.
  bool has_cubin = false;
};

/// Whether the options name a real architecture. No other option changes anything here.
bool asks_for_cubin(const std::vector<std::string>& options) {
  for (const std::string& option : options) {
    if (!option.starts_with("-arch=") && !option.starts_with("--gpu-architecture=")) continue;
    const std::string name = option.substr(option.find('=') + 1);
    const auto is_named = [&](int n) {
      return name == fmt::format("sm_{}", n) || name == fmt::format("compute_{}", n);
    };
    require(std::ranges::any_of(kArchitectures, is_named), NVRTC_ERROR_INVALID_OPTION, "{} is not supported", name);
    return name.starts_with("sm_");
  }
  return false;
}

std::string with_entries(const std::string& source) {
  std::string entries = "\n";
  for (size_t at = 0; (at = source.find("__global__", at)) != std::string::npos; ++at) {
    char threads[8], name[256];
    if (std::sscanf(&source[at], "__global__ void __launch_bounds__(%7[0-9]) %255[A-Za-z0-9_]", threads, name) == 2) {
      entries += fmt::format("SIMULATED_ENTRY({}, {})\n", name, threads);
    }
  }
  return "#line 1 \"kernel.cu\"\n" + source + entries;
}

bool run(std::vector<const char*> command, const TemporaryFile& errors) {
  command.push_back(nullptr);
  std::vector<char*> environment;
  for (char** variable = environ; *variable; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.path(), O_WRONLY, 0);
  pid_t child = 0;
  int status =
      posix_spawnp(&child, command[0], &actions, nullptr, const_cast<char**>(command.data()), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  return status == 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

#define REAL(function) reinterpret_cast<decltype(&(function))>(real_symbol("libnvrtc.so.13", #function))

/// Whether the real NVRTC accepts the source. If not, the log says why.
bool compiles_for_a_gpu(Program& program, int count, const char* const* options) {
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const nvrtcResult status = REAL(nvrtcCompileProgram)(real, count, options);
  size_t size = 0;
  REAL(nvrtcGetProgramLogSize)(real, &size);
  program.log.resize(size);
  REAL(nvrtcGetProgramLog)(real, program.log.data());
  REAL(nvrtcDestroyProgram)(&real);
  return status == NVRTC_SUCCESS;
}

void compile(Program& program) {
  const TemporaryFile source(with_entries(program.source)), code, errors;
  // With no libraries it links sooner, and finds the C library and the simulator when it is loaded.
  const bool compiled = run({PIROGUE_CXX,
                             "-std=c++20",
                             "-O1",
                             "-ffp-contract=off",
                             "-fno-strict-aliasing",
                             "-fno-math-errno",
                             "-fno-exceptions",
                             "-fsanitize=alignment",
                             "-fno-sanitize-recover",
                             "-fvisibility=hidden",
                             "-fPIC",
                             "-shared",
                             "-nostdlib",
                             "-pipe",
                             "-w",
                             "-I",
                             PIROGUE_SOURCE_DIR,
                             "-include",
                             "tests/simulator/builtins.cuh",
                             "-x",
                             "c++",
                             source.path(),
                             "-o",
                             code.path()},
                            errors);
  program.log = errors.read();
  program.code = compiled ? code.read() : "";
}

template <class Body>
nvrtcResult with_program(nvrtcProgram handle, const Body& body, const char* function = __builtin_FUNCTION()) {
  return serve(NVRTC_ERROR_INTERNAL_ERROR, [&] { body(*find<Program>(handle)); }, function);
}

void copy_with_terminator(const std::string& text, char* to) { std::copy_n(text.c_str(), text.size() + 1, to); }

}  // namespace

extern "C" {

/// No real NVRTC has this version, so no cache takes this code for a GPU's.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = CUDART_VERSION / 1000;
  *minor = 999;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int header_count,
                               const char* const* /*headers*/, const char* const* /*header_names*/) {
  return serve(NVRTC_ERROR_INTERNAL_ERROR, [&] {
    require(source && header_count == 0, NVRTC_ERROR_INVALID_INPUT, "a source is needed; headers are not simulated");
    create<Program>(program).source = source;
  });
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return serve(NVRTC_ERROR_INTERNAL_ERROR, [&] { destroy<Program>(*program); });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char* const* options) {
  Program* program = nullptr;
  const nvrtcResult status = with_program(handle, [&](Program& found) {
    program = &found;
    program->has_cubin = asks_for_cubin({options, options + count});
    log_call("compile");
  });
  if (status != NVRTC_SUCCESS) return status;
  // Outside the lock, so that threads compile side by side.
  if (compiles_for_a_gpu(*program, count, options)) compile(*program);
  return program->code.empty() ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram handle, size_t* size) {
  return with_program(handle, [&](const Program& program) { *size = program.log.size() + 1; });
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram handle, char* log) {
  return with_program(handle, [&](const Program& program) { copy_with_terminator(program.log, log); });
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram handle, size_t* size) {
  return with_program(handle, [&](const Program& program) { *size = program.has_cubin ? program.code.size() : 0; });
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram handle, char* cubin) {
  return with_program(handle, [&](const Program& program) {
    if (program.has_cubin) std::ranges::copy(program.code, cubin);
  });
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram handle, size_t* size) {
  return with_program(handle, [&](const Program& program) { *size = program.code.size() + 1; });
}

nvrtcResult nvrtcGetPTX(nvrtcProgram handle, char* ptx) {
  return with_program(handle, [&](const Program& program) { copy_with_terminator(program.code, ptx); });
}

}  // extern "C"
}  // namespace pirogue::simulator
