#include <nlohmann/json.hpp>

#include "dialects/autodiff/ops.h"
#include "executor/executable.h"
#include "pir/walk.h"
#include "tests/support/engines.h"
#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "translator/arrays/pickle.h"
#include "translator/load.h"

namespace pirogue::test {
namespace {

using nlohmann::json;
using Ops = std::vector<json>;

json tagged(const std::string& tag, const json& payload) { return {{"#", tag}, {"D", payload}}; }
json attr(const char* name, const char* tag, const json& payload) {
  return {{"N", name}, {"AT", tagged(tag, payload)}};
}
json type(const std::string& dtype = "f32", const Ints& shape = {-1}) {
  return tagged("0.t_dtensor", {{{"#", "0.t_" + dtype}}, shape, "NCHW", json::array(), 0});
}

json op(const char* name, const Ints& operands, const Ints& results, const Ops& attrs = {},
        const json& result_type = type()) {
  json made = {{"#", name}, {"A", attrs}, {"I", json::array()}, {"O", json::array()}};
  for (const int64_t id : operands) made["I"].push_back({{"%", id}});
  for (const int64_t id : results) made["O"].push_back({{"%", id}, {"TT", result_type}});
  return made;
}

json region(const Ops& ops, const Ints& arguments = {}) {
  json block = {{"#", "block"}, {"args", json::array()}, {"ops", ops}};
  for (const int64_t id : arguments) block["args"].push_back({{"#", id}, {"TT", type()}});
  return {{"#", "region"}, {"blocks", Ops{block}}};
}

json with_regions(json made, const Ops& regions) {
  made["regions"] = regions;
  return made;
}

json data(const char* name, int id, const json& declared = type()) {
  return op("1.data", {}, {id}, {attr("name", "0.a_str", name)}, declared);
}
json fetch(int id, int column = 0) {
  return op("1.fetch", {id}, {1000 + column},
            {attr("name", "0.a_str", fmt::format("out{}", column)), attr("col", "0.a_i32", column)});
}
json full(int id, double value, const char* dtype = "float32") {
  return op(
      "1.full", {}, {id},
      {attr("shape", "1.a_intarray", Ints{1}), attr("value", "0.a_f64", value), attr("dtype", "1.a_dtype", dtype)});
}
json parameter(const char* name, int id, const Ints& shape) {
  return {{"#", "p"}, {"A", {0, 1, 1, name}}, {"O", {{"%", id}, {"TT", type("f32", shape)}}}, {"OA", {1, 1, 0}}};
}

class JsonReader : public testing::Test {
 protected:
  static std::string text_of(const Ops& ops, int version = 3, int indent = -1) {
    return json{{"base_code", {{"magic", "pir"}, {"trainable", true}, {"version", version}}},
                {"program", {{"regions", Ops{region(ops)}}}}}
        .dump(indent);
  }
  std::vector<Tensor> run_file(std::string_view text, const NamedTensors& inputs = {},
                               const LoadOptions& options = {}) {
    folder.write("model.json", text);
    return Executable(load(context(), folder.path(), options), engine_with(kReference).registry()).run(inputs);
  }
  std::vector<Tensor> run(const Ops& ops, const NamedTensors& inputs = {}, const LoadOptions& options = {}) {
    return run_file(text_of(ops), inputs, options);
  }

  TempFolder folder;
  const Ops doubling = {data("x", 1), op("1.add", {1, 1}, {2}), fetch(2)};
  const NamedTensors x = {{"x", f32({2}, {1, -2})}};
};

TEST_F(JsonReader, DoesWithoutAParameterThatIsNotSavedAndNotRead) {
  json state = parameter("lstm_0.dropout_state__non_persistable", 9, {});
  state["OA"] = {0, 1, 0};
  Ops ops = doubling;
  ops.insert(ops.begin(), state);
  EXPECT_THAT(run(ops, x), AreCloseTo({f32({2}, {2, -4})}));
}

TEST_F(JsonReader, ReadsEachVersionAndRefusesALaterOne) {
  for (int version = 0; version <= 4; ++version) {
    EXPECT_THAT(run_file(text_of(doubling, version), x), AreCloseTo({f32({2}, {2, -4})})) << version;
  }
  EXPECT_THAT([&] { run_file(text_of(doubling, 5), x); }, FailsWith("version 5"));
}

TEST_F(JsonReader, ReadsAFileThatAnEditorSavedAmongOtherJson) {
  folder.write("config.json", R"({"labels": []})");
  EXPECT_THAT(run_file("\xEF\xBB\xBF\r\n" + text_of(doubling, 3, 2), x), AreCloseTo({f32({2}, {2, -4})}));
}

TEST_F(JsonReader, WeightsAreInTheOrderOfTheirNames) {
  folder.write("model.pdiparams", saved_tensor(f32({1}, {1})) + saved_tensor(f32({1}, {10})));
  EXPECT_THAT(run({parameter("b", 1, {1}), parameter("a", 2, {1}), op("1.subtract", {1, 2}, {3}), fetch(3)}),
              AreCloseTo({f32({1}, {9})}));
}

TEST_F(JsonReader, OutputsAreInTheOrderOfTheirColumns) {
  EXPECT_THAT(run({full(1, 1), full(2, 2), fetch(1, 1), fetch(2, 0)}), AreCloseTo({f32({1}, {2}), f32({1}, {1})}));
}

TEST_F(JsonReader, AnAttributeMayBeAConstantOperandOrAComputedOne) {
  const json vector = tagged("0.t_vec", Ops{type(), type()});
  const NamedTensors inputs = {{"x", counting({1, 2})}, {"axis", i32({1}, {1})}};
  EXPECT_THAT(run({data("x", 1, type("f32", {-1, -1})), data("axis", 2, type("i32")), full(3, 0, "int32"),
                   op("0.combine", {1, 1}, {4}, {}, vector), op("1.concat", {4, 3}, {5}), op("1.concat", {4, 2}, {6}),
                   fetch(5, 0), fetch(6, 1)},
                  inputs),
              AreCloseTo({f32({2, 2}, {1, 2, 1, 2}), f32({1, 4}, {1, 2, 1, 2})}));
}

TEST_F(JsonReader, AnOpInPlaceChangesWhatLaterOpsRead) {
  EXPECT_THAT(run({data("x", 1), op("1.assign", {1}, {2}), op("1.relu_", {1}, {3}), fetch(1, 0), fetch(2, 1)}, x),
              AreCloseTo({f32({2}, {1, 0}), f32({2}, {1, -2})}));
}

TEST_F(JsonReader, ABranchMayChangeAnOuterValue) {
  const Ops ops = {data("x", 1), data("on", 2, type("bool")),
                   with_regions(op("1.if", {2}, {}), {region({op("1.relu_", {1}, {3})}), region({})}), fetch(1)};
  EXPECT_THAT(run(ops, {{"x", x.at("x")}, {"on", bools({1}, {1})}}), AreCloseTo({f32({2}, {1, 0})}));
  EXPECT_THAT(run(ops, {{"x", x.at("x")}, {"on", bools({1}, {0})}}), AreCloseTo({f32({2}, {1, -2})}));
}

TEST_F(JsonReader, ALoopMayAppendToAnOuterArray) {
  const json array = tagged("1.t_dense_tensor_array", {{{"#", "0.t_f32"}}, Ints{}, "NCHW"});
  const json body = region({op("1.array_length", {3}, {10}), op("1.array_write_", {3, -1, 10}, {11}, {}, array),
                            op("1.add", {-1, -1}, {12}), op("1.less_than", {12, 1}, {13}), op("2.yield", {13, 12}, {})},
                           {-1});
  const Ops ops = {
      data("limit", 1),
      full(2, 1),
      op("1.create_array", {}, {3}, {}, array),
      op("1.less_than", {2, 1}, {4}),
      with_regions(op("1.while", {4, 2}, {5}), {body}),
      op("1.array_to_tensor", {3}, {6, 7}, {attr("axis", "0.a_i32", 0), attr("use_stack", "0.a_bool", false)}),
      fetch(6)};
  const NamedTensors limit = {{"limit", f32({1}, {5})}};
  EXPECT_THAT(run(ops, limit), AreCloseTo({f32({3}, {1, 2, 4})}));
  EXPECT_THAT(run(ops, limit, {.fetch = {"add_12"}}), AreCloseTo({f32({1}, {8})}));
}

TEST_F(JsonReader, RoundsHalvesToEven) {
  EXPECT_THAT(run({data("x", 1), op("1.round", {1}, {2}), fetch(2)}, {{"x", f32({3}, {0.5, 1.5, 2.5})}}),
              AreCloseTo({f32({3}, {0, 2, 2})}));
}

TEST_F(JsonReader, RefusesAFractionWhereAnIntegerBelongs) {
  const json whole = json::parse(text_of({full(1, 1), fetch(1)}));
  const std::string op = "/program/regions/0/blocks/0/ops/0";
  for (const std::string& place : Strings{"/base_code/version", op + "/O/0/%", op + "/A/0/AT/D/0"}) {
    for (const double number : {1.5, 1e99}) {
      json changed = whole;
      changed.at(json::json_pointer(place)) = number;
      EXPECT_THAT([&] { run_file(changed.dump()); }, FailsWith("expected an integer")) << place;
    }
  }
}

TEST_F(JsonReader, NamesWhatIsWrong) {
  EXPECT_THAT([&] { run({full(1, 1), op("1.this", {1}, {2}), op("1.that", {2}, {3}), fetch(3)}); },
              FailsWith("unsupported ops: that, this"));
  EXPECT_THAT([&] { run({op("1.relu", {7}, {1}), fetch(1)}); }, FailsWith("the value 7"));
  EXPECT_THAT([&] { run({full(1, 1), full(1, 2), fetch(1)}); }, FailsWith("defined twice"));
  EXPECT_THAT([&] { run({full(1, 1, "float8_e5m2"), fetch(1)}); }, FailsWith("float8_e5m2"));
  EXPECT_THAT([&] { run({parameter("w", 1, {1}), fetch(1)}); }, FailsWith("weights"));
  EXPECT_THAT([&] { run({full(1, 1)}); }, FailsWith("fetches nothing"));
  EXPECT_THAT([&] { run_file(R"({"base_code": {}})"); }, FailsWith("not a Paddle program"));
  const std::string opened = R"({"base_code":)" + std::string(100000, '[');
  EXPECT_THAT([&] { run_file(opened); }, FailsWith("cut short"));
  EXPECT_THAT([&] { run_file(opened + std::string(100000, ']') + "}"); }, FailsWith("nest deeper"));
}

TEST_F(JsonReader, RefusesAFileThatIsCutAnywhere) {
  const std::string whole = text_of(doubling);
  for (size_t size = 0; size < whole.size(); ++size) {
    const Path path = folder.write("model.json", whole.substr(0, size));
    ASSERT_THAT([&] { load(context(), path); }, FailsWith("model.json")) << size;
  }
}

TEST_F(JsonReader, ARandomOpDrawsAnewOnEachIterationAndFollowsTheSeed) {
  const json body = region({op("1.exponential_", {-2}, {10}), op("1.add", {-1, 2}, {11}),
                            op("1.less_than", {11, 1}, {12}), op("2.yield", {12, 11, 10}, {})},
                           {-1, -2});
  const Ops ops = {data("limit", 1),
                   full(2, 1),
                   full(3, 0),
                   full(4, 0),
                   op("1.less_than", {3, 1}, {5}),
                   with_regions(op("1.while", {5, 3, 4}, {6, 7}), {body}),
                   fetch(7)};
  const auto last_draw = [&](double count, uint32_t seed) {
    return run(ops, {{"limit", f32({1}, {count})}}, {.seed = seed})[0].floats()[0];
  };
  EXPECT_EQ(last_draw(2, 0), last_draw(2, 0));
  EXPECT_NE(last_draw(2, 0), last_draw(1, 0));
  EXPECT_NE(last_draw(2, 0), last_draw(2, 1));
}

TEST_F(JsonReader, AnAssertionThatDoesNotHoldFailsTheCall) {
  const Ops ops = {data("x", 1), full(2, 0), op("1.less_than", {2, 1}, {3}), op("1.assert", {3}, {}), fetch(1)};
  EXPECT_THAT(run(ops, {{"x", f32({1}, {2})}}), AreCloseTo({f32({1}, {2})}));
  EXPECT_THAT([&] { run(ops, x); }, FailsWith("assertion"));
}

json persistable(json made) {
  made["OA"] = Ops{attr("persistable", "0.a_array", Ops{tagged("0.a_bool", true)})};
  return made;
}

json ints_attr(const char* name, const Ints& values) { return attr(name, "1.a_intarray", values); }

class JsonTraining : public JsonReader {
 protected:
  Program loaded(const Ops& ops, const NamedTensors& parameters = {}, const NamedTensors& moments = {},
                 const LoadOptions& options = {}) {
    folder.write("model.pdparams", arrays::format_pickled_arrays(parameters));
    folder.write("model.pdopt", arrays::format_pickled_arrays(moments));
    return load(context(), folder.write("model.json", text_of(ops)), options);
  }
  static Executable compiled(Program program) { return {std::move(program), engine_with(kReference).registry()}; }

  /// Descends the sum of x * w * w, with no fetch op.
  const Ops descent = {persistable(data("rate", 1, type("f32", {}))),
                       data("x", 2),
                       parameter("w", 3, {2}),
                       op("1.multiply", {2, 3}, {4}),
                       op("1.multiply", {4, 3}, {5}),
                       full(6, 1),
                       op("1.full_like", {5, 6}, {7}),
                       op("1.multiply_grad", {4, 3, 7}, {8, 9}),
                       op("1.multiply_grad", {2, 3, 8}, {10, 11}),
                       op("0.combine", {9, 11}, {12}, {}, tagged("0.t_vec", Ops{type(), type()})),
                       op("1.add_n", {12}, {13}),
                       op("1.sgd_", {3, 1, 13, 0}, {14, 15})};
  const NamedTensors w = {{"w", f32({2}, {1, 2})}}, rate = {{"rate", f32({}, {0.125})}};
};

TEST_F(JsonTraining, AnOptimizerUpdatesItsParameterFromCallToCall) {
  const Executable step = compiled(loaded(descent, w, rate, {.fetch = {"multiply_5"}}));
  EXPECT_THAT(step.run(x), AreCloseTo({f32({2}, {1, -8})}));
  EXPECT_THAT(step.run(x), AreCloseTo({f32({2}, {0.5625, -18})}));
  EXPECT_THAT(step.state().at("w"), IsCloseTo(f32({2}, {0.5625, 4.5})));
  EXPECT_THAT(step.state().at("rate"), IsCloseTo(rate.at("rate")));
  EXPECT_THAT([&] { loaded(descent, w); }, FailsWith("no value for \"rate\""));
}

TEST_F(JsonTraining, OnlyTheSumOfASharedParametersGradientsIsMarked) {
  const Program program = loaded(descent, w, rate, {.fetch = {"multiply_5"}});
  Strings marked;
  walk(program.body(), [&](const Operation& each) {
    if (each.is(autodiff::kOfParameterOp)) marked.push_back(each.result()->name());
  });
  EXPECT_THAT(marked, testing::ElementsAre("add_n_13"));
}

TEST_F(JsonTraining, AStartupProgramSetsParametersAndOptimizerState) {
  const json declared = type("f32", {1});
  Ops ops = {full(1, 3), op("0.set_parameter", {1}, {}, {attr("parameter_name", "0.a_str", "w")}),
             persistable(full(2, 0.5)), op("0.shadow_output", {2}, {}, {attr("output_name", "0.a_str", "rate")})};
  ops[0]["O"][0]["TT"] = ops[2]["O"][0]["TT"] = declared;
  const Executable startup = compiled(loaded(ops, {}, {}, {.initial = NamedTensors()}));
  startup.run({});
  EXPECT_THAT(startup.state().at("w"), IsCloseTo(f32({1}, {3})));
  EXPECT_THAT(startup.state().at("rate"), IsCloseTo(f32({1}, {0.5})));
}

TEST_F(JsonTraining, TheOwnerOfTheSeedTellsAnOpsResultFromTheNextOnesOperand) {
  const Ops forward = {data("x", 1), data("g", 2), op("1.square", {1}, {3}), op("1.square", {3}, {4}), full(5, 1)};
  const auto with = [&](const Ops& backward) {
    Ops ops = forward;
    ops.insert(ops.end(), backward.begin(), backward.end());
    return ops;
  };
  const NamedTensors inputs = {{"x", x.at("x")}, {"g", x.at("x")}};
  EXPECT_THAT(run(with({op("1.full_like", {4, 5}, {6}), op("1.square_grad", {3, 6}, {7}),
                        op("1.square_grad", {1, 7}, {8}), fetch(8)}),
                  inputs),
              AreCloseTo({f32({2}, {4, -32})}));
  EXPECT_THAT([&] { run(with({op("1.square_grad", {3, 2}, {6}), fetch(6)}), inputs); },
              FailsWith("may be the gradient of square -> square_3 or of square -> square_4"));
  EXPECT_THAT([&] { run(with({op("1.tanh_grad", {3, 2}, {6}), fetch(6)}), inputs); },
              FailsWith("tanh_grad_6: its forward op does not come before it"));
}

TEST_F(JsonTraining, AGradientOpThatNamesNoForwardValueFollowsItsSeed) {
  const json matrix = type("f32", {-1, -1});
  const Ops perm = {ints_attr("perm", {1, 0})};
  const Ops ops = {data("a", 1, matrix),
                   data("b", 2, matrix),
                   op("1.transpose", {1}, {3}, perm, matrix),
                   op("1.transpose", {2}, {4}, perm, matrix),
                   full(5, 2),
                   op("1.scale", {3, 5}, {6}, {}, matrix),
                   op("1.full_like", {6, 5}, {7}, {}, matrix),
                   op("1.scale", {7, 5}, {8}, {}, matrix),
                   op("1.transpose_grad", {8}, {9}, perm, matrix),
                   fetch(9)};
  EXPECT_THAT(run(ops, {{"a", counting({1, 2})}, {"b", counting({3, 1})}}), AreCloseTo({f32({1, 2}, {4, 4})}));
}

TEST_F(JsonTraining, EitherOfTwoEqualOpsWillDo) {
  EXPECT_THAT(run({data("x", 1), op("1.square", {1}, {2}), op("1.square", {1}, {3}), op("1.assign", {1}, {4}),
                   op("1.square_grad", {1, 4}, {5}), fetch(5)},
                  x),
              AreCloseTo({f32({2}, {2, 8})}));
}

TEST_F(JsonTraining, TheGradientOfABranchIsBoundToTheSameBranch) {
  const auto branch = [](int result, const json& first, const json& second) {
    const auto yielding = [](const json& inner) {
      return region({inner, op("2.yield", {inner["O"][0]["%"].get<int64_t>()}, {})});
    };
    return with_regions(op("1.if", {3}, {result}), {yielding(first), yielding(second)});
  };
  const Ops ops = {data("x", 1),
                   data("y", 2),
                   data("on", 3, type("bool")),
                   branch(4, op("1.subtract", {1, 2}, {5}), op("1.subtract", {2, 1}, {6})),
                   full(7, 1),
                   op("1.full_like", {4, 7}, {8}),
                   branch(9, op("1.subtract_grad", {1, 2, 8}, {10, 11}), op("1.subtract_grad", {2, 1, 8}, {12, 13})),
                   fetch(9)};
  for (const bool is_on : {true, false}) {
    const NamedTensors inputs = {{"x", is_on ? counting({2}) : counting({1})},
                                 {"y", is_on ? counting({1}) : counting({2})},
                                 {"on", is_on ? bools({1}, {1}) : bools({1}, {0})}};
    EXPECT_THAT(run(ops, inputs), AreCloseTo({f32({2}, {1, 1})})) << is_on;
  }
}

TEST_F(JsonTraining, ABatchNormMovesItsStatisticsAndGivesItsBiasAGradient) {
  const json matrix = type("f32", {-1, 1});
  for (const std::string name : {"1.batch_norm", "1.sync_batch_norm"}) {
    const Ops ops = {
        data("x", 1, matrix),
        parameter("mean", 2, {1}),
        parameter("variance", 3, {1}),
        parameter("scale", 4, {1}),
        parameter("bias", 5, {1}),
        op((name + "_").c_str(), {1, 2, 3, 4, 5}, {6, 7, 8, 9, 10, 11}, {attr("momentum", "0.a_f32", 0.5)}),
        op("1.assign", {1}, {12}),
        op((name + "_grad").c_str(), {1, 4, 5, 9, 10, 11, 12}, {13, 14, 15}),
        fetch(14, 0),
        fetch(15, 1)};
    const Tensor one = f32({1}, {1});
    const Executable step = compiled(loaded(ops, {{"mean", one}, {"variance", one}, {"scale", one}, {"bias", one}}));
    EXPECT_THAT(step.run({{"x", f32({2, 1}, {1, 7})}}), AreCloseTo({f32({1}, {6}), f32({1}, {8})}));
    EXPECT_THAT(step.state().at("mean"), IsCloseTo(f32({1}, {2.5})));
    EXPECT_THAT(step.state().at("variance"), IsCloseTo(f32({1}, {5})));
  }
}

TEST_F(JsonTraining, ADropoutsGradientHasTheMaskOfEachCall) {
  const Executable step =
      compiled(loaded({data("x", 1), full(2, 0.5), op("1.dropout", {1, 0, 2}, {3, 4}), op("1.assign", {1}, {5}),
                       op("1.dropout_grad", {4, 5, 2}, {6}), fetch(3, 0), fetch(6, 1)}));
  const std::vector<Tensor> first = step.run({{"x", counting({64})}}), second = step.run({{"x", counting({64})}});
  EXPECT_THAT(first[1], IsCloseTo(first[0]));
  EXPECT_THAT(second[1], IsCloseTo(second[0]));
  EXPECT_NE(first[0].floats(), second[0].floats());
}

TEST_F(JsonTraining, AmsgradDividesByTheLargestSecondMoment) {
  const Ops ops = {parameter("w", 1, {1}),
                   data("g", 2),
                   full(3, 1),
                   full(4, 0),
                   full(5, 0),
                   persistable(data("largest", 6, type("f32", {1}))),
                   full(7, 0),
                   full(8, 0),
                   full(9, 0),
                   op("1.adam_", {1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 9, 9, 9}, {10, 11, 12, 13, 14, 15, 16},
                      {attr("amsgrad", "0.a_bool", true)}),
                   fetch(1)};
  const Executable step = compiled(loaded(ops, {{"w", f32({1}, {0})}}, {{"largest", f32({1}, {0})}}));
  EXPECT_THAT(step.run({{"g", f32({1}, {4})}}), AreCloseTo({f32({1}, {-1})}));
  EXPECT_THAT(step.run({{"g", f32({1}, {1})}}), AreCloseTo({f32({1}, {-1.25})}));
}

}  // namespace
}  // namespace pirogue::test
