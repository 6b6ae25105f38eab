#include "kernels/mpi/local_gpu.h"

#include <cstdlib>
#include <sstream>

#include "pir/attribute.h"

namespace pirogue::mpi {
namespace {

constexpr const char* kVisible = "CUDA_VISIBLE_DEVICES";

/// Read from the launcher's environment, since initialising MPI may initialise CUDA.
const char* local_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(name)) return value;
  }
  return nullptr;
}

}  // namespace

void take_local_gpu() {
  const char *rank = local_rank(), *visible = std::getenv(kVisible);
  if (!rank) return;
  if (!visible) {
    setenv(kVisible, rank, /*replace=*/1);
    return;
  }
  Strings gpus;
  std::istringstream list(visible);
  for (std::string gpu; std::getline(list, gpu, ',');) gpus.push_back(gpu);
  if (gpus.size() < 2) return;
  const size_t index = std::strtoul(rank, nullptr, 10);
  if (index >= gpus.size()) fail("this machine has more ranks than the {} GPUs that {} names", gpus.size(), kVisible);
  setenv(kVisible, gpus[index].c_str(), /*replace=*/1);
}

}  // namespace pirogue::mpi
