#include <sndfile.h>

#include "tools/cli/media/codecs.h"

namespace pirogue::cli {

// In chunks, since a header that was streamed does not know the length.
Sound read_sound(const Path& path) {
  constexpr int64_t kChunkFrames = 1 << 12;
  constexpr size_t kMaxSamples = 1 << 28;
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (!file) fail("the sound cannot be read: {}", sf_strerror(nullptr));
  Sound sound = {.channels = info.channels, .rate = info.samplerate};
  for (sf_count_t frames = 1; frames > 0;) {
    const size_t filled = sound.samples.size();
    if (filled > kMaxSamples) fail("the sound is over the limit of {} samples", kMaxSamples);
    sound.samples.resize(filled + kChunkFrames * sound.channels);
    frames = sf_readf_float(file.get(), &sound.samples[filled], kChunkFrames);
    if (sf_error(file.get()) != SF_ERR_NO_ERROR) fail("the sound is damaged: {}", sf_strerror(file.get()));
    sound.samples.resize(filled + frames * sound.channels);
  }
  if (sound.samples.empty()) fail("the sound has no samples");
  return sound;
}

}  // namespace pirogue::cli
