// Has the back end at the given path write its archive of microkernels.

#include <cstdio>

#include "dialects/expr/expr.h"
#include "dialects/tensor/tensor.h"
#include "pir/context.h"
#include "support/error.h"
#include "support/shared_library.h"

int main(int count, char** arguments) try {
  if (count != 2) pirogue::fail("usage: pirogue_prebuild LIBRARY");
  pirogue::Context context;
  context.add(pirogue::expr::dialect());
  context.add(pirogue::tensor::dialect());
  pirogue::SharedLibrary(arguments[1]).find<void (*)(pirogue::Context&)>("pirogue_prebuild")(context);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
