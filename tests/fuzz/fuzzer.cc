// The entry points of libFuzzer. PIROGUE_FUZZ names the target; its own seeds are written to PIROGUE_FUZZ_SEEDS.

#include <algorithm>

#include "support/files.h"
#include "tests/fuzz/targets.h"

namespace {

const pirogue::test::FuzzTarget& target() {
  const char* name = std::getenv("PIROGUE_FUZZ");
  const auto all = pirogue::test::fuzz_targets();
  const auto found = std::ranges::find(all, name ? name : "", &pirogue::test::FuzzTarget::name);
  if (found == all.end()) pirogue::fail("PIROGUE_FUZZ names no target");
  return *found;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = std::getenv("PIROGUE_FUZZ_SEEDS");
  int count = 0;
  for (const std::string& seed : folder ? target().seeds() : pirogue::Strings{}) {
    pirogue::AtomicFile file(pirogue::Path(folder) / fmt::format("own-{}", count++));
    file.write(seed);
    file.commit();
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* bytes, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t size, size_t most, unsigned seed) {
  static const auto mutate = target().mutate;
  std::mt19937_64 random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(bytes, size, most);
  return mutate({bytes, size}, random).copy(bytes, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const auto consume = target().consume;
  try {
    consume({bytes, size});
  } catch (const pirogue::Error&) {
    return 0;
  }
  return 0;
}
