#include "kernels/ranks.h"

#include "tools/cli/commands.h"

namespace pirogue::cli {
namespace {

constexpr std::string_view kRankMark = "{rank}";

void put_rank(std::string& path, int rank) {
  for (size_t at = path.find(kRankMark); at != std::string::npos; at = path.find(kRankMark)) {
    path.replace(at, kRankMark.size(), std::to_string(rank));
  }
}

/// Only rank 0 writes a path that is the same for all ranks.
Arguments for_rank(Arguments arguments, const Ranks& ranks) {
  if (ranks.rank() != 0) arguments.saved_state.clear();
  if (ranks.rank() != 0 && arguments.output.find(kRankMark) == std::string::npos) arguments.output.clear();
  put_rank(arguments.output, ranks.rank());
  for (std::string& input : arguments.inputs) put_rank(input, ranks.rank());
  return arguments;
}

}  // namespace

void run_on_ranks(const Arguments& arguments) {
  if (!arguments.data_parallel) return run(arguments);
  // An engine picks this rank's GPU, which must come before a CUDA-aware MPI starts.
  const Engine engine(engine_options(arguments));
  Ranks& ranks = join_ranks();
  with_location(fmt::format("rank {}", ranks.rank()), [&] { make_calls(for_rank(arguments, ranks), &ranks); });
}

}  // namespace pirogue::cli
