#pragma once

#include "tools/cli/commands.h"
#include "tools/cli/pictures.h"

namespace pirogue::cli {

/// The calls that the INPUT arguments stand for: all `NAME=VALUE` together make one, or one for each file of a folder,
/// and each `.npz` makes one. With no arguments there is one call without inputs.
class Calls {
 public:
  /// `ports` tell where a name ends, and the dtype and layout of what is no array.
  Calls(const Arguments& arguments, std::vector<Port> ports);

  size_t size() const { return calls_.size(); }
  /// Reads the files of one call. NumPy has no bf16, so uint16 stands for it where the port has that dtype.
  NamedTensors read(size_t index) const;
  /// Runs `body`, and names the call's files in any error.
  void about(size_t index, const std::function<void()>& body) const;

  /// The picture or sound that a call is named after, or empty.
  const Path& subject(size_t index) const { return calls_[index].subject; }
  /// Every file that is read.
  std::vector<Path> files() const;
  /// Those of the model's configuration, which is read only for pictures or by `--config`.
  Labels labels() const { return pictures_ ? pictures_->labels() : Labels(); }
  /// In which order the model takes the colours of its pictures. Absent if it is given none.
  std::optional<Channels> channels() const { return channels_; }

 private:
  enum class Kind : uint8_t { Arrays, Array, Picture, Sound, Literal, Folder };
  struct Input {
    Kind kind;
    /// A `.npz` has no name. The value is a path or a literal.
    std::string name, value;
  };
  struct Call {
    std::vector<Input> inputs;
    Path subject;
  };

  static Kind kind_of_file(const Path& path);
  Input parse(const std::string& argument) const;
  void expand_folder();
  const Port* find_port(const std::string& name) const;
  const Port& port(const std::string& name) const;
  void imply(const std::string& name, const Floats& values, NamedTensors& implied) const;
  Tensor read(const Input& input, NamedTensors& implied) const;

  std::vector<Port> ports_;
  std::vector<Call> calls_;
  std::optional<PictureReader> pictures_;
  std::optional<Channels> channels_;
};

/// Absent unless the arguments ask for one.
std::optional<Session> session_for(const Model& model, const Arguments& arguments);
/// For a call that is made again. What it gave for a carried input was only the first value.
void drop_carried(NamedTensors& inputs, const Session& session);

/// Its inputs, and its optional inputs.
std::vector<Port> all_inputs(const Model& model);

}  // namespace pirogue::cli
