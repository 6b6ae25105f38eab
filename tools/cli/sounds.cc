#include "tools/cli/sounds.h"

#include "support/text.h"

namespace pirogue::cli {

Tensor waveform_for(const Sound& sound, const Port& port) {
  const Shape declared = port.shape.value_or(Shape{-1, -1});
  if (declared.empty() || (!is_float(port.dtype) && port.dtype != DType::I16)) {
    fail("input {} is {}{}, and a sound needs an axis of floats or i16", quote(port.name), port.dtype,
         bracketed(declared));
  }
  const int64_t frames = std::ssize(sound.samples) / sound.channels;
  const bool keeps_channels = declared.size() >= 2 && declared.end()[-2] == sound.channels;
  Shape shape(declared.size(), 1);
  shape.back() = frames;
  if (keeps_channels) shape.end()[-2] = sound.channels;
  Floats levels(element_count(shape));
  for (int64_t i = 0; i < std::ssize(sound.samples); ++i) {
    const int64_t frame = i / sound.channels, channel = i % sound.channels;
    levels[keeps_channels ? channel * frames + frame : frame] +=
        sound.samples[i] / (keeps_channels ? 1.0 : sound.channels);
  }
  if (port.dtype == DType::I16) {
    for (double& level : levels) level = std::clamp(std::nearbyint(level * 32768), -32768.0, 32767.0);
  }
  return Tensor::of_floats(port.dtype, shape, levels);
}

}  // namespace pirogue::cli
