#include "support/weight.h"

#include <algorithm>
#include <mutex>

#include "support/files.h"
#include "support/fork.h"
#include "support/spill_file.h"
#include "support/text.h"

namespace pirogue {
namespace {

/// A smaller weight is read at once: a handle would cost more than it saves.
constexpr size_t kMinLazyBytes = size_t{4} << 10;
/// Less in all is not worth a temporary file.
constexpr size_t kMinSpilledBytes = size_t{1} << 20;

/// A tensor that is freed once no one else holds it.
struct WeakTensor {
  DType dtype;
  Shape shape;
  std::weak_ptr<std::byte> elements;
};

}  // namespace

struct Weight::Storage {
  enum class Home : uint8_t { Memory, ModelFile, Packed, SpillFile, Nowhere };
  using Reader = std::function<void(const Tensor& into)>;

  std::shared_ptr<std::byte> load(DType dtype, const Shape& shape) {
    if (auto elements = loaded.lock()) return elements;
    const Tensor tensor(dtype, shape);
    read(tensor);
    loaded = tensor.shared_data();
    return tensor.shared_data();
  }

  void move_to(Home next, Reader reader) {
    home = next;
    read = std::move(reader);
    resident = nullptr;
    model_file = {};
  }

  void move_to_memory(DType dtype, const Shape& shape) {
    auto elements = load(dtype, shape);
    move_to(Home::Memory, nullptr);
    resident = std::move(elements);
  }

  bool spill(const std::shared_ptr<SpillFile>& file, size_t bytes) {
    const auto offset = home == Home::Memory ? file->append({reinterpret_cast<const char*>(resident.get()), bytes})
                                             : file->append(file_bytes);
    if (!offset) return false;
    if (home == Home::ModelFile) model_file.drop_pages(file_bytes);
    move_to(Home::SpillFile,
            [file, offset](const Tensor& into) { file->read(*offset, into.data(), into.byte_size()); });
    return true;
  }

  std::mutex mutex;
  Home home = Home::Memory;
  /// Owns the elements while their home is memory; otherwise `read` fetches them.
  std::shared_ptr<std::byte> resident;
  Reader read;
  std::weak_ptr<std::byte> loaded;
  FileBytes model_file;
  std::string_view file_bytes;
  std::map<std::string, WeakTensor> packed;
  /// Those of them that came from a compiled file.
  std::vector<Tensor> stored;
  bool was_loaded = false;
};

Weight::Weight(const Tensor& tensor) : dtype_(tensor.dtype()), shape_(tensor.shape()) {
  if (!tensor.has_data()) return;
  storage_ = std::make_shared<Storage>();
  storage_->loaded = storage_->resident = tensor.shared_data();
}

Weight::Weight(DType dtype, Shape shape, const FileBytes& file, std::string_view bytes)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::make_shared<Storage>()) {
  storage_->move_to(Storage::Home::ModelFile, [file, bytes](const Tensor& into) { file.copy(bytes, into.data()); });
  storage_->model_file = file;
  storage_->file_bytes = bytes;
  if (bytes.size() < kMinLazyBytes) storage_->move_to_memory(dtype_, shape_);
}

Weight::Weight(DType dtype, Shape shape, const WeightForms& forms)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::make_shared<Storage>()) {
  if (forms.original) {
    if (forms.original->byte_size() != byte_size()) fail("a weight is not of the size that its type says");
    storage_->loaded = storage_->resident = forms.original->shared_data();
  } else {
    storage_->move_to(Storage::Home::Nowhere,
                      [](const Tensor&) { fail("a weight is stored in no form that is known"); });
  }
  for (const auto& [format, tensor] : forms.packed) {
    storage_->packed[format] = {tensor.dtype(), tensor.shape(), tensor.shared_data()};
    storage_->stored.push_back(tensor);
  }
}

Weight Weight::reshaped(Shape shape) const {
  Weight other = *this;
  other.shape_ = std::move(shape);
  return other;
}

Tensor Weight::load() const {
  if (!storage_) return {dtype_, shape_, nullptr};
  const ForkGuard guard;
  const std::scoped_lock lock(storage_->mutex);
  storage_->was_loaded = true;
  return {dtype_, shape_, storage_->load(dtype_, shape_)};
}

Tensor Weight::packed(const Packing& packing) const {
  const ForkGuard guard;
  const std::scoped_lock lock(storage_->mutex);
  WeakTensor& known = storage_->packed[packing.format + bracketed(shape_)];
  auto elements = known.elements.lock();
  const bool is_new = !elements;
  Tensor result = is_new ? packing.pack({dtype_, shape_, storage_->load(dtype_, shape_)})
                         : Tensor(known.dtype, known.shape, std::move(elements));
  known = {result.dtype(), result.shape(), result.shared_data()};
  if (packing.unpack && (is_new ? storage_->home != Storage::Home::Packed : storage_->home == Storage::Home::Nowhere)) {
    storage_->move_to(Storage::Home::Packed, [result, unpack = packing.unpack, shape = shape_](const Tensor& into) {
      unpack(result, into.reshaped(shape));
    });
  }
  return result;
}

WeightForms Weight::forms() const {
  const ForkGuard guard;
  const std::scoped_lock lock(storage_->mutex);
  WeightForms forms;
  if (storage_->was_loaded || storage_->home != Storage::Home::Packed) {
    forms.original.emplace(dtype_, shape_, storage_->load(dtype_, shape_));
  }
  for (const auto& [format, known] : storage_->packed) {
    if (auto elements = known.elements.lock()) forms.packed.try_emplace(format, known.dtype, known.shape, elements);
  }
  return forms;
}

void detach_weights(const std::vector<Weight>& used, const std::vector<Weight>& unused) {
  using Home = Weight::Storage::Home;
  const ForkGuard guard;
  std::vector<Tensor> pinned;
  for (const Weight& weight : used) {
    if (!weight.storage_) continue;
    const std::scoped_lock lock(weight.storage_->mutex);
    if (weight.storage_->home == Home::ModelFile) weight.storage_->move_to_memory(weight.dtype_, weight.shape_);
    if (weight.storage_->resident) pinned.emplace_back(weight.dtype_, weight.shape_, weight.storage_->resident);
  }

  std::vector<Weight> idle;
  size_t bytes = 0;
  for (const Weight& weight : unused) {
    if (!weight.storage_) continue;
    const std::scoped_lock lock(weight.storage_->mutex);
    const Home home = weight.storage_->home;
    const bool is_read = weight.storage_->loaded.use_count() > (home == Home::Memory ? 1 : 0);
    if (home == Home::ModelFile && is_read) {
      weight.storage_->move_to_memory(weight.dtype_, weight.shape_);
    } else if (home == Home::ModelFile || (home == Home::Memory && !is_read && weight.byte_size() >= kMinLazyBytes)) {
      idle.push_back(weight);
      bytes += weight.byte_size();
    }
  }

  const auto file = bytes >= kMinSpilledBytes ? std::make_shared<SpillFile>() : nullptr;
  for (const Weight& weight : idle) {
    Weight::Storage& storage = *weight.storage_;
    const std::scoped_lock lock(storage.mutex);
    if (storage.home != Home::ModelFile && storage.home != Home::Memory) continue;
    if (!file || !storage.spill(file, weight.byte_size())) storage.move_to_memory(weight.dtype_, weight.shape_);
  }
}

}  // namespace pirogue
