#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "kernels/launch.h"
#include "support/error.h"

/// What the executor needs of a processor that has memory of its own. The host never reads through its addresses.
namespace pirogue {

/// From dense rows of `bytes` to rows that begin `pitch` bytes apart, both on the device.
struct Copy {
  const void* from;
  void* to;
  size_t bytes, rows = 1, pitch = 0;
};

/// How a trip of a loop ends.
struct TripEnd {
  /// One bool, which is read first.
  const void* condition;
  /// Bring the carries to where the next trip reads them. They are made in order.
  std::vector<Copy> copies;
};

/// A failure of work that was given to a stream earlier. It names its own location, and so is no `Error` until it has
/// left the instruction that came upon it.
class LateError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The work of one frame, which the device does in order while the host goes on. It outlives its memory.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// Begins a call on this thread. `limits` stay until the next.
  virtual void begin(const Limits& limits) = 0;
  /// Waits for all the work. Gives how long the device took over what it had not been given before, if `is_timed` and
  /// there was any.
  virtual std::optional<std::chrono::nanoseconds> finish(bool is_timed = false) = 0;

  /// It may be let go of while work that uses it is still to come.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  /// These two are done with the host's memory when they return. On a device that shares memory with the application,
  /// `from` of an upload may be on the device too; it is then read until the next `finish`.
  virtual void upload(const void* from, void* to, size_t bytes) = 0;
  virtual void download(const void* from, void* to, size_t bytes) = 0;
  virtual void copy(const Copy& copy) = 0;

  /// These two record the work that a region gives the stream, which the device then chooses or repeats by itself.
  /// Such a region can neither upload nor download. If it throws, nothing is left of the branch or the loop.
  /// The host then runs it, as it does all control flow unless these are overridden.
  virtual void branch(const void* /*condition*/, const std::function<void()>& /*then*/,
                      const std::function<void()>& /*otherwise*/) {
    fail("this device cannot run a branch");
  }
  /// A null `condition` holds. `location` names the loop in a `LateError`, and its address identifies the loop.
  virtual void loop(const std::string& /*location*/, const void* /*condition*/, int64_t /*trips_made*/,
                    const std::function<TripEnd()>& /*body*/) {
    fail("this device cannot run a loop");
  }
  virtual bool is_recording() const { return false; }
};

/// One of the processors that a `Device` can stand for.
struct Processor {
  std::string name;
  std::vector<std::string> features;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// Fails, naming what is missing, if nothing can run on it. Kernels are chosen and printed without this.
  virtual void require() const = 0;
  virtual std::unique_ptr<Stream> open_stream() const = 0;
  /// A copy of `tensor` that any stream may read.
  virtual std::shared_ptr<std::byte> upload(const Tensor& tensor) const = 0;

  /// These three share memory with the application, whose `stream` is a handle of the device's own interface.
  virtual void wait_for(void* /*stream*/) const { fail("a call on {} takes only tensors in host memory", name()); }
  /// It is freed in the order of `stream`.
  virtual std::shared_ptr<std::byte> allocate(size_t /*bytes*/, void* /*stream*/) const { return nullptr; }
  virtual Tensor download(const Tensor& tensor) const { return tensor; }

  /// If not, the counters and conditions of branches and loops are left on the host, which runs all control flow.
  virtual bool runs_control_flow() const { return true; }
  /// Those of this machine. Fails as `require` does.
  virtual std::vector<Processor> processors() const {
    require();
    return {{name()}};
  }
  /// Makes it stand for `processors()[index]` and not the first. It is called before anything runs.
  virtual void select(size_t index) const {
    if (index > 0) fail("there is no device {0}:{1}; there is only {0}:0", name(), index);
  }
};

}  // namespace pirogue
