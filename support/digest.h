#pragma once

#include <memory>
#include <string>
#include <string_view>

/// XXH3 in 128 bits, as hexadecimal digits. It is the same on every machine. It finds damage, and not forgery.
namespace pirogue {

inline constexpr size_t kDigestBytes = 32;

std::string digest_of(std::string_view bytes);

/// For bytes that come in pieces.
class Digester {
 public:
  Digester();
  void add(std::string_view bytes);
  std::string digest() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace pirogue
