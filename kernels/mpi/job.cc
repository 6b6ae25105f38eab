#include "kernels/mpi/job.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/mpi/worker.h"
#include "pir/type.h"
#include "support/process.h"
#include "support/threads.h"

namespace pirogue::mpi {
namespace {

/// MPI counts in int.
constexpr int64_t kMaxAtOnce = 1 << 30;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("cannot reach the other ranks: {}", text.data());
}

/// MPI's own wait would spin on a core, which a slower rank may need.
void wait_idly(MPI_Request& request) {
  using std::chrono::steady_clock;
  constexpr std::chrono::microseconds kEagerTime(200), kNap(50);
  const steady_clock::time_point start = steady_clock::now();
  for (int is_done = 0;;) {
    check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
    if (is_done) return;
    steady_clock::now() - start < kEagerTime ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
  }
}

int share_of_cores(MPI_Comm world) {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int count = 0;
  check(MPI_Comm_size(machine, &count));
  const CpuSet own = thread_affinity();
  std::vector<CpuSet> all(count);
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));

  const auto overlaps = [&](const CpuSet& other) { return (other & own).any(); };
  // A quota is shared by all, whichever cores each is bound to.
  const bool has_quota = available_threads() < static_cast<int>(own.count());
  const int sharers = has_quota ? count : static_cast<int>(std::ranges::count_if(all, overlaps));
  return std::max(available_threads() / std::max(sharers, 1), 1);
}

// A process that fails leaves MPI unfinished, which is how mpirun learns to end the others.
void finalize() {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (!is_finalized) MPI_Finalize();
}

// Any further call of MPI would abort the process.
void refuse_after_the_end() { fail("cannot reach the other ranks: MPI has been finalized"); }

/// The program that Pirogue is part of may have done so.
void initialize() {
  int is_initialized = 0, is_finalized = 0, level = 0;
  check(MPI_Finalized(&is_finalized));
  if (is_finalized) refuse_after_the_end();
  check(MPI_Initialized(&is_initialized));
  if (!is_initialized) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
    at_successful_exit(finalize);
  }
  check(MPI_Query_thread(&level));
  if (level < MPI_THREAD_MULTIPLE) fail("data-parallel training needs MPI to be started with MPI_THREAD_MULTIPLE");
}

class World : public Job {
 public:
  World() {
    initialize();
    check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
    check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(ranks_, &rank_));
    check(MPI_Comm_size(ranks_, &size_));
    threads_ = share_of_cores(ranks_);
    // MPI_Finalize begins by deleting this attribute, whoever calls it.
    int key = 0;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, nullptr));
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int threads() const override { return threads_; }

  std::future<void> start(std::string purpose, std::function<void()> exchange) override {
    return worker_.add(std::packaged_task<void()>([this, purpose = std::move(purpose), exchange = std::move(exchange)] {
      if (failure_) throw Error(*failure_);
      try {
        meet(purpose);
        exchange();
      } catch (const Error& error) {
        failure_ = error.what();
        throw;
      }
    }));
  }

  void sum(const Tensor& tensor) override {
    MPI_Datatype type = tensor.dtype() == DType::F64 ? MPI_DOUBLE : MPI_FLOAT;
    for (int64_t first = 0; first < tensor.size(); first += kMaxAtOnce) {
      check(MPI_Allreduce(MPI_IN_PLACE, tensor.data() + first * size_of(tensor.dtype()),
                          std::min(tensor.size() - first, kMaxAtOnce), type, MPI_SUM, ranks_));
    }
  }

  Ints gather(int64_t number) override {
    Ints all(size_);
    const auto exchange = [&] { check(MPI_Allgather(&number, 1, MPI_INT64_T, all.data(), 1, MPI_INT64_T, ranks_)); };
    start("compare a number", exchange).get();
    return all;
  }

  void broadcast(const NamedTensors& tensors) override {
    for (const auto& [name, tensor] : tensors) {
      const auto exchange = [this, data = tensor.data(), bytes = static_cast<int64_t>(tensor.byte_size())] {
        for (int64_t first = 0; first < bytes; first += kMaxAtOnce) {
          check(MPI_Bcast(data + first, std::min(bytes - first, kMaxAtOnce), MPI_BYTE, 0, ranks_));
        }
      };
      start(fmt::format("share {}, {}", name, Type::of(tensor)), exchange).get();
    }
  }

 private:
  /// Any rank that goes on then fails, where it would have waited for ever.
  static int leave(MPI_Comm, int, void* world, void*) {
    static_cast<World*>(world)->start("end", refuse_after_the_end).wait();
    return MPI_SUCCESS;
  }

  /// Fails in every rank unless all have the same purpose.
  void meet(const std::string& purpose) {
    const uint64_t hash = std::hash<std::string>()(purpose);
    std::array<uint64_t, 2> common_bits = {hash, ~hash};
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallreduce(MPI_IN_PLACE, common_bits.data(), 2, MPI_UINT64_T, MPI_BAND, ranks_, &request));
    wait_idly(request);
    if (common_bits[0] != ~common_bits[1]) fail_with_purposes(purpose);
  }

  [[noreturn]] void fail_with_purposes(const std::string& purpose) const {
    using Text = std::array<char, 256>;
    std::vector<Text> all(size_);
    Text own{};
    purpose.copy(own.data(), own.size() - 1);
    check(MPI_Allgather(own.data(), sizeof own, MPI_CHAR, all.data(), sizeof own, MPI_CHAR, ranks_));
    const auto other = std::ranges::find_if(all, [&](const Text& text) { return text != own; });
    if (other == all.end()) fail("the ranks are out of step");
    fail("the ranks are out of step: rank {} would {}, but rank {} would {}", rank_, own.data(), other - all.begin(),
         other->data());
  }

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1, threads_ = 1;
  /// Only the worker touches it.
  std::optional<std::string> failure_;
  Worker worker_;
};

}  // namespace

Job& Job::get() {
  // Never destroyed: a process that fails must not wait for an exchange that the others will never join.
  static World& world = *new World;
  return world;
}

}  // namespace pirogue::mpi
