/* Runs the model that examples/cpp/collatz saves, with buffers of its own for the input and the output.
 *
 *     cc collatz.c -o collatz $(pkg-config --cflags --libs pirogue)
 */

#include <inttypes.h>
#include <pirogue/pirogue.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pirogue_status status) {
  if (status == PIROGUE_OK) return;
  fprintf(stderr, "%s\n", pirogue_message());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: collatz MODEL\n");
    return 2;
  }
  pirogue_model* model;
  check(pirogue_model_load(argv[1], NULL, &model));

  int64_t start, steps;
  const pirogue_tensor input = {.name = "start", .dtype = PIROGUE_I64, .rank = 0, .data = &start};
  pirogue_call* call;
  check(pirogue_call_create(model, &call));
  check(pirogue_call_set_input(call, &input));
  check(pirogue_call_set_output(call, 0, &steps, sizeof steps));

  for (start = 25; start <= 27; ++start) {
    check(pirogue_call_run(call));
    printf("%" PRId64 " reaches 1 in %" PRId64 " steps\n", start, steps);
  }
  pirogue_call_free(call);
  pirogue_model_free(model);
  return 0;
}
