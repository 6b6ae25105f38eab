#include "translator/legacy/writer.h"

#include <algorithm>

#include "support/text.h"
#include "translator/legacy/block_writer.h"

namespace pirogue::legacy {
namespace {

constexpr int64_t kVersion = 2'006'002;

void add_feeds(const Program& program, BlockWriter& top, BlockWriter::Shared& shared) {
  Strings names;
  for (const Value* input : program.inputs()) names.push_back(input->name());
  top.declare("feed", kFeedList).set_persistable(true);
  std::vector<VarDesc*> vars(names.size());
  int column = 0;
  for (Value* input : program.inputs()) {
    if (const auto owner = owner_of_offsets(names, input->index()); owner && vars[*owner]) {
      vars[*owner]->mutable_type()->mutable_dense()->set_lod_level(1);
      shared.offsets.attach(program.inputs()[*owner], input);
      continue;
    }
    if (!shared.names.take(input->name())) fail("an input cannot be named {}", quote(input->name()));
    vars[input->index()] = &top.declare(shared.variables[input] = input->name(), type_to_declare(program, input));
    vars[input->index()]->set_need_check_feed(true);
    top.add("feed", {{"X", {"feed"}}}, {{"Out", {input->name()}}}, {{"col", column++}});
  }
}

void add_fetches(const Program& program, BlockWriter& top, BlockWriter::Shared& shared) {
  top.declare("fetch", kFetchList).set_persistable(true);
  const std::vector<size_t> indices = shared.offsets.plain_outputs(program);
  // Assign an output that has an input's name last, since others may still read that input.
  for (const bool overwrites : {false, true}) {
    for (const size_t i : indices) {
      const std::string &name = program.output_names()[i], &source = top.variable_of(program.outputs()[i]);
      if (source == name || (std::ranges::count(program.inputs(), name, &Value::name) > 0) != overwrites) continue;
      if (!overwrites) top.declare(name, type_to_declare(program.outputs()[i]));
      top.assign(source, name);
    }
  }
  int column = 0;
  for (const size_t i : indices) {
    top.add("fetch", {{"X", {program.output_names()[i]}}}, {{"Out", {"fetch"}}}, {{"col", column++}});
  }
}

}  // namespace

std::string bytes_of(const Program& program, Weights& weights) {
  BlockWriter::Shared shared;
  shared.desc.mutable_version()->set_number(kVersion);
  for (const char* name : {"feed", "fetch", "@EMPTY@"}) {
    if (std::ranges::count(program.output_names(), name) > 0) fail("an output cannot be named {}", quote(name));
    shared.names.take(name);
  }
  BlockWriter top(shared, nullptr);
  add_feeds(program, top, shared);
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    const bool is_free = shared.names.take(program.output_names()[i]);
    // Paddle cannot fetch a weight.
    if (is_free && !program.outputs()[i]->constant()) {
      shared.reserved.emplace(program.outputs()[i], program.output_names()[i]);
    }
  }
  top.add_ops(program.body());
  add_fetches(program, top, shared);
  if (shared.weights.empty()) top.add_weight(shared.names.like(std::string(kIdleWeight)), idle_weight());
  weights = std::move(shared.weights);
  return shared.desc.SerializeAsString();
}

}  // namespace pirogue::legacy
