#include "kernels/vulkan/queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "dialects/expr/to_loops.h"
#include "dialects/tensor/slice_range.h"
#include "kernels/fused/late_error.h"

namespace pirogue::vulkan {
namespace {

/// Bounds how far the host runs ahead, and so how late it sees an interrupt or a fault.
constexpr size_t kMaxBatch = 512;
constexpr size_t kMaxRecordings = 256, kMaxRecordedCommands = 32768;
/// Larger transfers are split.
constexpr size_t kMaxStagingBytes = size_t{64} << 20;

}  // namespace

Queue::Queue(Gpu& gpu) : gpu_(gpu) {
  const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                        .queueFamilyIndex = gpu.adapter().queue_family};
  check(vk().CreateCommandPool(gpu.device(), &pool, nullptr, &pool_), "create a command pool");
  const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  const VkResult result = vk().CreateFence(gpu.device(), &fence, nullptr, &fence_);
  if (result != VK_SUCCESS) vk().DestroyCommandPool(gpu.device(), pool_, nullptr);
  check(result, "create a fence");
}

Queue::~Queue() {
  recordings_.clear();
  vk().DestroyFence(gpu_.device(), fence_, nullptr);
  vk().DestroyCommandPool(gpu_.device(), pool_, nullptr);
}

void Queue::add(Command command) {
  pending_.push_back(std::move(command));
  if (pending_.size() >= kMaxBatch) run_pending();
}

void Queue::dispatch(const Pipeline& pipeline, std::vector<Access> bindings, std::vector<int32_t> parameters,
                     int64_t groups) {
  if (parameters.size() > kPushWords) {
    const size_t bytes = parameters.size() * sizeof(int32_t);
    bindings.push_back({stage(bytes), bytes, false});
    std::memcpy(gpu_.memory().locate(bindings.back().address).on_host, parameters.data(), bytes);
    parameters.clear();
  }
  // A shader may access sub-word elements through whole words.
  for (Access& binding : bindings) binding.bytes = rounded_up(binding.bytes, sizeof(uint32_t));
  add({&pipeline, std::move(bindings), std::move(parameters), groups});
}

Access Queue::fault_of(const std::vector<const Operation*>& checks) {
  auto slot = std::ranges::find(faults_, checks, &FaultSlot::checks);
  if (slot == faults_.end()) {
    const auto memory = gpu_.memory().allocate(sizeof(expr::Fault), Memory::Kind::Staging);
    std::byte* on_host = gpu_.memory().locate(memory.get()).on_host;
    std::memset(on_host, 0, sizeof(expr::Fault));
    slot = faults_.insert(faults_.end(), {checks, memory, on_host});
  }
  return {slot->memory.get(), sizeof(expr::Fault), true};
}

void Queue::raise_fault() const {
  for (const FaultSlot& slot : faults_) {
    expr::Fault fault = {};
    std::memcpy(&fault, slot.on_host, sizeof fault);
    if (fault.size == 0) continue;
    try {
      tensor::fail_index(fault.index, fault.size);
    } catch (const Error& error) {
      throw fused::late_error(*slot.checks.at(fault.number), error);
    }
  }
}

VkCommandBuffer Queue::recorded(std::vector<Command> commands) {
  if (const auto found = recordings_.find(commands); found != recordings_.end()) return found->second->buffer();
  if (recordings_.size() >= kMaxRecordings || recorded_commands_ >= kMaxRecordedCommands) {
    recordings_.clear();
    recorded_commands_ = 0;
  }
  auto recording = std::make_unique<Recording>(gpu_, pool_);
  recording->record(commands);
  recorded_commands_ += commands.size();
  return (recordings_[std::move(commands)] = std::move(recording))->buffer();
}

std::chrono::nanoseconds Queue::run_pending() {
  std::chrono::nanoseconds time = {};
  if (!pending_.empty()) {
    VkCommandBuffer commands = recorded(std::exchange(pending_, {}));
    const auto start = std::chrono::steady_clock::now();
    gpu_.run(commands, fence_);
    time = std::chrono::steady_clock::now() - start;
    raise_fault();
  }
  staged_bytes_ = 0;
  retired_.clear();
  return time;
}

std::optional<std::chrono::nanoseconds> Queue::finish(bool is_timed) {
  const bool has_work = !pending_.empty();
  const auto time = run_pending();
  return is_timed && has_work ? std::optional(time) : std::nullopt;
}

std::shared_ptr<std::byte> Queue::allocate(size_t bytes) {
  // Free first, so that a growing buffer is not held twice.
  if (!retired_.empty()) run_pending();
  const auto memory = gpu_.memory().allocate(bytes, Memory::Kind::Device);
  return {memory.get(), [this, memory](std::byte*) {
            if (!pending_.empty()) retired_.push_back(memory);
          }};
}

std::byte* Queue::stage(size_t bytes) {
  bytes = rounded_up(bytes, kAlignment);
  if (const size_t needed = staged_bytes_ + bytes; needed > staging_bytes_) {
    run_pending();
    if (staging_bytes_ < kMaxStagingBytes) {
      const size_t more = std::min(std::max(needed, 2 * staging_bytes_), kMaxStagingBytes);
      staging_ = gpu_.memory().allocate(more, Memory::Kind::Staging);
      staging_bytes_ = more;
    }
  }
  return staging_.get() + std::exchange(staged_bytes_, staged_bytes_ + bytes);
}

void Queue::upload(const void* from, void* to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kMaxStagingBytes) {
    const size_t piece = std::min(bytes - done, kMaxStagingBytes);
    std::byte* staged = stage(piece);
    std::memcpy(gpu_.memory().locate(staged).on_host, static_cast<const std::byte*>(from) + done, piece);
    copy({staged, static_cast<std::byte*>(to) + done, piece});
  }
}

void Queue::download(const void* from, void* to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kMaxStagingBytes) {
    const size_t piece = std::min(bytes - done, kMaxStagingBytes);
    std::byte* staged = stage(piece);
    copy({static_cast<const std::byte*>(from) + done, staged, piece});
    run_pending();
    std::memcpy(static_cast<std::byte*>(to) + done, gpu_.memory().locate(staged).on_host, piece);
  }
}

void Queue::copy(const Copy& copy) {
  if (copy.bytes == 0 || copy.rows == 0 || copy.from == copy.to) return;
  add({.accesses = {{copy.from, copy.rows * copy.bytes, false},
                    {copy.to, (copy.rows - 1) * copy.pitch + copy.bytes, true}},
       .rows = copy.rows,
       .pitch = copy.pitch});
}

}  // namespace pirogue::vulkan
