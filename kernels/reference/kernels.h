#pragma once

#include <algorithm>
#include <vector>

#include "kernels/loop_nest.h"
#include "kernels/reference/through_f32.h"
#include "kernels/registry.h"
#include "support/halves.h"
#include "support/memory.h"

/// What the files of the reference back end share.
namespace pirogue::reference {

using Kernels = std::vector<KernelDef>;
using Run = std::function<void(const Call&)>;

Kernel compile_formula(const Site& site);
Kernels movement_kernels();
Kernels indexing_kernels();
Kernels reduction_kernels();
Kernels ordering_kernels();
Kernels matmul_kernels();
Kernels linear_algebra_kernels();
Kernels detection_kernels();
Kernels recurrent_kernels();
Kernels sampling_kernels();
Kernels random_kernels();
Kernels box_pool_kernels();
Kernels window_kernels();

/// A kernel for every dtype that does all its set-up per shape. `prepare(op, signature)` returns a `Run` or a `Launch`.
template <auto prepare>
KernelDef plain(std::string op, std::vector<std::string> layouts = {""}) {
  const auto compile = [](const Site& site) -> Kernel {
    return [op = &site.root()](const Signature& signature) { return Launch{prepare(*op, signature)}; };
  };
  return {std::move(op), {kAllDTypes.begin(), kAllDTypes.end()}, compile, std::move(layouts)};
}

/// The same, for a `prepare` that handles only f32 and f64.
template <Run (*prepare)(const Operation&, const Signature&)>
KernelDef real(std::string op) {
  KernelDef def = plain<prepare>(std::move(op));
  def.compile = [](const Site& site) { return through_f32(plain<prepare>("").compile(site)); };
  return def;
}

/// Scratch memory that scales with a tensor, and so counts against the memory limit.
template <class T>
class Array : public std::span<T> {
 public:
  /// Initialises by `fill(first, piece)` in chunks, polling the limits in between, since first-touch faults are slow.
  Array(int64_t count, const std::function<void(int64_t, std::span<T>)>& fill)
      : memory_(allocate_bytes(count * sizeof(T))) {
    constexpr int64_t kPiece = 1 << 18;
    std::span<T>::operator=({reinterpret_cast<T*>(memory_.get()), static_cast<size_t>(count)});
    for (int64_t first = 0; first < count; first += kPiece) {
      poll_limits();
      fill(first, this->subspan(first, std::min(kPiece, count - first)));
    }
  }
  explicit Array(int64_t count = 0, T value = {})
      : Array(count, [=](int64_t, std::span<T> piece) { std::ranges::fill(piece, value); }) {}

 private:
  std::shared_ptr<std::byte> memory_;
};

/// An input's elements, widened to double or int64_t.
template <class Wide>
Array<Wide> widened(const Signature& signature, const Call& call, size_t input) {
  const DType dtype = signature.input_dtype(input);
  return {element_count(signature.input_shape(input)), [&](int64_t first, std::span<Wide> piece) {
            load_elements(dtype, static_cast<const std::byte*>(call.inputs[input]) + first * size_of(dtype),
                          piece.size(), piece.data());
          }};
}

template <class Wide>
void store_result(const Signature& signature, const Call& call, std::span<Wide> elements) {
  store_elements(signature.output_dtype(), elements.data(), elements.size(), call.outputs[0]);
}

/// Copies elements between two strided views of one shape.
class StridedCopy {
 public:
  StridedCopy(DType dtype, const Shape& shape, const Ints& from_strides, const Ints& to_strides);
  /// The offsets are in elements.
  void operator()(const void* from, int64_t from_offset, void* to, int64_t to_offset) const;

 private:
  LoopNest nest_;
  int64_t element_size_;
};

}  // namespace pirogue::reference
