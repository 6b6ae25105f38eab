#include "support/digest.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

namespace pirogue {
namespace {

std::string text_of(XXH128_hash_t hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }

}  // namespace

std::string digest_of(std::string_view bytes) { return text_of(XXH3_128bits(bytes.data(), bytes.size())); }

struct Digester::State {
  XXH3_state_t hash;
};

Digester::Digester() : state_(std::make_shared<State>()) { XXH3_128bits_reset(&state_->hash); }

void Digester::add(std::string_view bytes) { XXH3_128bits_update(&state_->hash, bytes.data(), bytes.size()); }

std::string Digester::digest() const { return text_of(XXH3_128bits_digest(&state_->hash)); }

}  // namespace pirogue
