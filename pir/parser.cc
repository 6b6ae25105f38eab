#include "pir/parser.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "pir/builder.h"
#include "pir/inference.h"
#include "pir/op_limit.h"
#include "pir/printer.h"
#include "pir/verifier.h"
#include "support/text.h"

namespace pirogue {
namespace {

struct Header {
  Precision precision;
  Metadata metadata;
  std::string weights_id;
};

void parse_metadata_line(Scanner& in, Metadata& metadata) {
  if (in.peek() == '"') {
    const std::string key = in.string();
    metadata.properties[key] = in.string();
  } else if (in.accept("version")) {
    metadata.version = in.integer();
  } else {
    const auto* text = std::ranges::find_if(kMetadataTexts, [&](const auto& each) { return in.accept(each.first); });
    if (text == kMetadataTexts.end()) in.fail_expecting("a field of the metadata, or a key in quotes");
    metadata.*text->second = in.string();
  }
}

/// Reads up to the word `program`.
Header parse_header(Scanner& in) {
  in.expect("pir");
  const int64_t version = in.integer();
  if (version < 1 || version > kFormatVersion) {
    fail("this is .pir format version {}, and this Pirogue reads up to version {}", version, kFormatVersion);
  }
  Header header;
  if (in.accept("precision")) {
    const DType dtype = header.precision.dtype = dtype_named(in.word()).value_or(DType::F32);
    if (!is_half(dtype) && dtype != DType::I8) fail("the precision must be bf16, f16 or i8");
  }
  if (in.accept("weight_bits")) {
    const int64_t bits = in.integer();
    if (bits != 4 && bits != 8) fail("weight_bits must be 4 or 8");
    header.precision.weight_bits = static_cast<int>(bits);
  }
  while (in.accept("keep_float")) header.precision.keep_float.push_back(in.string());
  while (in.accept("metadata")) parse_metadata_line(in, header.metadata);
  if (in.accept("weights")) header.weights_id = in.string();
  return header;
}

struct Reference {
  std::string spelling;  // what identifies the value in this text
  std::string name;      // empty for %12
};

class Parser {
 public:
  Parser(Context& context, Scanner& in, const WeightSource& weights)
      : context_(context), in_(in), literals_(in, context, weights) {}

  Program parse_program() {
    parse_header(in_);
    Program program(context_);
    in_.expect("program");
    in_.expect("(");
    in_.list_until(")", [&] { parse_input(program); });
    Strings outputs;
    in_.expect("->");
    in_.expect("(");
    in_.list_until(")", [&] { outputs.push_back(in_.string()); });
    program.set_output_names(outputs);
    parse_ops(program.body(), 0);
    if (!in_.at_end()) in_.fail_expecting("the end of the file");
    return program;
  }

 private:
  Reference parse_reference() {
    in_.expect("%");
    const bool quoted = in_.peek() == '"';
    const std::string name = quoted ? in_.string() : in_.word();
    Reference reference{quoted && !is_identifier(name) ? quote(name) : name, quoted || is_identifier(name) ? name : ""};
    if (in_.accept("#")) reference.spelling += fmt::format("#{}", in_.integer());
    return reference;
  }

  Value* parse_use() {
    const Reference reference = parse_reference();
    const auto found = visible_.find(reference.spelling);
    if (found == visible_.end()) fail("%{} is not defined here", reference.spelling);
    return found->second;
  }

  void define(const Reference& reference, Value* value) {
    if (!visible_.emplace(reference.spelling, value).second) fail("%{} is defined twice", reference.spelling);
    defined_.push_back(reference.spelling);
    value->set_name(reference.name);
  }

  void parse_input(Program& program) {
    Reference reference = parse_reference();
    if (reference.name.empty()) reference.name = reference.spelling;
    in_.expect(":");
    const Type type = literals_.type();
    std::optional<Shape> declared;
    if (in_.accept("declared")) declared = literals_.attribute().as_ints();
    define(reference, program.add_input(reference.name, type, declared));
  }

  void parse_region(Block& block, int depth) {
    if (depth > kMaxNesting) fail("regions nest deeper than the limit of {}", kMaxNesting);
    const size_t outer = defined_.size();
    if (in_.accept("(")) {
      in_.list_until(")", [&] {
        const Reference reference = parse_reference();
        in_.expect(":");
        define(reference, block.add_argument(literals_.type()));
      });
    }
    parse_ops(block, depth);
    for (; defined_.size() > outer; defined_.pop_back()) visible_.erase(defined_.back());
  }

  void parse_ops(Block& block, int depth) {
    in_.expect("{");
    while (!in_.accept("}")) parse_op(block, depth);
    block.terminator();
  }

  Operation& parse_call(Block& block) {
    const OpDef& def = context_.op(in_.word());
    Values operands;
    if (in_.on_same_line() && in_.peek() == '%') {
      do {
        operands.push_back(parse_use());
      } while (in_.accept(","));
    }
    std::deque<std::string> names;
    Attributes attributes;
    if (in_.accept("{")) {
      in_.list_until("}", [&] {
        names.push_back(in_.word());
        in_.expect("=");
        attributes.push_back({names.back(), literals_.attribute()});
      });
    }
    return with_location(def.name,
                         [&]() -> Operation& { return Builder(block).start(def.name, operands, attributes); });
  }

  void parse_op(Block& block, int depth) {
    check_op_count(++op_count_);
    std::vector<Reference> results;
    if (in_.peek() == '%') in_.list_until("=", [&] { results.push_back(parse_reference()); });
    Operation& op = parse_call(block);
    const bool has_types = in_.accept(":");
    if (has_types) {
      do {
        op.add_result({literals_.type()});
      } while (in_.accept(","));
    }
    if (in_.accept("from")) op.set_origin(in_.string());
    for (size_t i = 0; i < op.regions().size(); ++i) {
      in_.expect(op.def().regions[i]);
      parse_region(op.region(i), depth + 1);
    }
    with_location(op.name(), [&] {
      const std::vector<Facts> inferred = infer(op);
      for (size_t i = 0; !has_types && i < inferred.size(); ++i) op.add_result(inferred[i]);
      verify_results(op, inferred);
      if (results.size() != inferred.size()) fail("gives {} results, not {}", inferred.size(), results.size());
      for (Value* result : op.results()) {
        const Facts& facts = inferred[result->index()];
        if (facts.type == result->type()) result->set_facts(facts);
      }
    });
    for (Value* result : op.results()) define(results[result->index()], result);
  }

  Context& context_;
  Scanner& in_;
  int64_t op_count_ = 0;
  LiteralParser literals_;
  std::unordered_map<std::string, Value*> visible_;
  Strings defined_;
};

}  // namespace

bool looks_like_program_text(std::string_view text) { return Scanner(text).accept("pir"); }

std::string weights_id_of(std::string_view text) {
  Scanner in(text);
  return parse_header(in).weights_id;
}

Precision precision_of(std::string_view text) {
  Scanner in(text);
  return parse_header(in).precision;
}

Metadata metadata_of(std::string_view text) {
  Scanner in(text);
  return parse_header(in).metadata;
}

Weight absent_weight(const std::string& /*key*/, const Type& type) {
  return Tensor(type.dtype(), type.static_shape().value_or(Shape{}), nullptr);
}

Program parse(Context& context, std::string_view text, const WeightSource& weights) {
  Scanner in(text);
  Program program = with_location([&] { return fmt::format("line {}", in.line()); },
                                  [&] { return Parser(context, in, weights).parse_program(); });
  verify(program);
  return program;
}

}  // namespace pirogue
