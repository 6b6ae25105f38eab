#include "pir/type.h"

#include <algorithm>

#include "support/text.h"

namespace pirogue {

struct Type::Storage {
  Kind kind = Kind::None;
  DType dtype = DType::F32;
  std::optional<Dims> dims;
  std::string name;
  std::vector<Type> parameters;

  bool operator==(const Storage&) const = default;
};

Type::Type(Storage storage) : storage_(std::make_shared<Storage>(std::move(storage))) {}

const Type::Storage& Type::storage() const {
  static const Storage none;
  return storage_ ? *storage_ : none;
}

Type Type::scalar(DType dtype) { return Type({.kind = Kind::Scalar, .dtype = dtype}); }
Type Type::unranked(DType dtype) { return Type({.kind = Kind::Tensor, .dtype = dtype}); }

Type Type::tensor(DType dtype, Dims dims) {
  if (dims.size() > kMaxRank) fail("rank {} is above the limit of {}", dims.size(), kMaxRank);
  for (const Dim& dim : dims) {
    if (dim.is_constant() && dim.value() < 0) fail("the shape {} has a negative size", bracketed(dims));
  }
  return Type({.kind = Kind::Tensor, .dtype = dtype, .dims = std::move(dims)});
}

Type Type::of_dialect(std::string name, std::vector<Type> parameters) {
  return Type({.kind = Kind::Dialect, .name = std::move(name), .parameters = std::move(parameters)});
}

Type::Kind Type::kind() const { return storage().kind; }
bool Type::has_rank() const { return storage().dims.has_value(); }
const std::string& Type::name() const { return storage().name; }
const std::vector<Type>& Type::parameters() const { return storage().parameters; }

DType Type::dtype() const {
  if (is_none()) fail("reads a value that is never set");
  if (kind() == Kind::Dialect) fail("expected a tensor, found {}", *this);
  return storage().dtype;
}

const Dims& Type::dims() const {
  const auto& dims = storage().dims;
  if (!dims) fail("expected a tensor of known rank, found {}", *this);
  return *dims;
}

int64_t Type::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) fail("axis {} is outside {}", axis, *this);
  return axis < 0 ? axis + rank() : axis;
}

std::optional<Shape> Type::static_shape() const { return has_rank() ? constant_values(dims()) : std::nullopt; }

Type Type::with_dtype(DType dtype) const {
  Storage changed = storage();
  changed.dtype = dtype;
  return Type(std::move(changed));
}

std::string Type::str() const {
  if (is_none()) return "none";
  if (is_scalar()) return std::string(name_of(dtype()));
  if (is_tensor()) return fmt::format("{}{}", dtype(), has_rank() ? bracketed(dims()) : "[*]");
  return fmt::format("!{}<{}>", name(), join(parameters()));
}

bool operator==(const Type& a, const Type& b) { return a.storage_ == b.storage_ || a.storage() == b.storage(); }

std::optional<Type> common_type(const Type& a, const Type& b) {
  if (a == b || b.is_none()) return a;
  if (a.is_none()) return b;
  if (a.kind() != b.kind()) return std::nullopt;
  if (a.kind() == Type::Kind::Dialect) {
    if (a.name() != b.name() || a.parameters().size() != b.parameters().size()) return std::nullopt;
    std::vector<Type> parameters;
    for (size_t i = 0; i < a.parameters().size(); ++i) {
      const auto parameter = common_type(a.parameters()[i], b.parameters()[i]);
      if (!parameter) return std::nullopt;
      parameters.push_back(*parameter);
    }
    return Type::of_dialect(a.name(), std::move(parameters));
  }
  if (a.dtype() != b.dtype()) return std::nullopt;
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Type::unranked(a.dtype());
  Dims dims = a.dims();
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (dims[axis] != b.dim(axis)) dims[axis] = Dim::unknown();
  }
  return a.with_dims(std::move(dims));
}

bool compatible(const Type& a, const Type& b) {
  if (!common_type(a, b)) return false;
  return !a.has_rank() || !b.has_rank() || std::ranges::equal(a.dims(), b.dims(), std::not_fn(provably_different));
}

bool provably_same_shape(const Type& a, const Type& b) {
  return a.has_rank() && b.has_rank() && std::ranges::equal(a.dims(), b.dims(), provably_equal);
}

}  // namespace pirogue
