#pragma once

#include "pir/context.h"
#include "pir/program.h"

namespace pirogue {

/// Runs registered passes, in order.
class PassManager {
 public:
  /// Fails on a name that the context does not know.
  PassManager(const Context& context, const Strings& names);

  /// Verifies the program after each pass, so that a fault is blamed on the pass that made it.
  PassManager& verify_each() {
    verify_each_ = true;
    return *this;
  }
  /// Runs `configured` wherever the pass `name` is listed, which is how a pass is given options.
  PassManager& configure(std::string_view name, const std::function<void(Program&)>& configured);
  void run(Program& program) const;

 private:
  std::vector<PassDef> passes_;
  bool verify_each_ = false;
};

/// Adds the passes that work on any dialect: `infer-types`, `simplify`, `cse` and `dce`.
void add_generic_passes(Context& context);

}  // namespace pirogue
