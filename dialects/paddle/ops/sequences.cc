// Ops on variable-length sequences, which are concatenated along axis 0.

#include <limits>

#include "dialects/paddle/ops/segments.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// Segment sum or segment max.
Term combined(Reduction kind, const Term& x, const Term& segment_ids, const Term& count) {
  const double start = kind == Reduction::Sum ? 0 : -std::numeric_limits<double>::infinity();
  return x.filled({count, x.shape().from(0, 1)}, start).scatter(kind, segment_ids, x);
}

Term pooled(Lowering& l, const Term& x, const Segments& segments) {
  const std::string& kind = l.text("pooltype");
  if (kind == "FIRST") return with_extra_row(x, 0).take(segments.starts());
  if (kind == "LAST") return with_extra_row(x, 0).take(max(segments.ends() - 1, 0));
  if (kind == "MAX") return combined(Reduction::Max, x, segments.segment_ids(), segments.count());
  const Term sum = combined(Reduction::Sum, x, segments.segment_ids(), segments.count()),
             lengths = along_rows(x.like(segments.lengths()), x);
  if (kind == "AVERAGE") return sum / lengths;
  if (kind == "SQRT") return sum / sqrt(lengths);
  if (kind != "SUM") l.refuse("pooltype");
  return sum;
}

Values sequence_pool(Lowering& l) {
  const Term x = term(l, "X");
  const Segments segments = Segments::of(l, "X");
  return {select(along_rows(segments.lengths() > 0, x), pooled(l, x, segments), l.real("pad_value"))};
}

Values sequence_softmax(Lowering& l) {
  const Term x = term(l, "X"), list = x.reshape({x.size(0)});
  const Segments segments = Segments::of(l, "X");
  const Term segment_ids = segments.segment_ids();
  const Term powers = exp(list - combined(Reduction::Max, list, segment_ids, segments.count()).take(segment_ids));
  return {
      (powers / combined(Reduction::Sum, powers, segment_ids, segments.count()).take(segment_ids)).reshape({x.shape()}),
      segments.offsets()};
}

Values sequence_reverse(Lowering& l) {
  const Term x = term(l, "X");
  const Segments segments = Segments::of(l, "X");
  return {x.take((segments.starts() + segments.ends() - 1).take(segments.segment_ids()) - x.places(0)),
          segments.offsets()};
}

Values sequence_concat(Lowering& l) {
  const Terms parts = tensor::terms_of(l, l.inputs("X"));
  const Segments first = Segments::of(l, "X");
  Term offsets = first.offsets();
  Terms segment_ids = {first.segment_ids()};
  for (size_t i = 1; i < parts.size(); ++i) {
    const Segments segments = Segments::of(l, "X", i);
    offsets =
        offsets + with_count(segments.offsets(), offsets.size(0), "the inputs differ in their number of sequences");
    segment_ids.push_back(segments.segment_ids());
  }
  const Term rows = concat(parts);
  return {rows.take(concat(segment_ids).order(rows.size(0))), offsets};
}

/// The parts of `x` that begin at `starts` and have `lengths`, end to end, and their offsets.
Terms pieces(const Term& x, const Term& starts, const Term& lengths) {
  const Segments segments = Segments::of_lengths(lengths);
  return {x.take(starts.take(segments.segment_ids()) + segments.positions()), segments.offsets()};
}

Values sequence_expand(Lowering& l) {
  if (l.integer("ref_level") != -1 && l.integer("ref_level") != 0) l.refuse("ref_level");
  const Term x = term(l, "X");
  const Segments own = Segments::of(l, "X", x.iota(x.size(0) + 1)), repeats = Segments::of(l, "Y");
  const Term starts = with_count(own.starts(), repeats.count(), "X and Y differ in their number of sequences");
  const Terms result = pieces(x, starts.take(repeats.segment_ids()), own.lengths().take(repeats.segment_ids()));
  const Term has_offsets = offsets_or_none(l, "X").size(0) > 0;
  return {result[0], result[1].slice(0, 0, select(has_offsets, result[1].size(0), 0))};
}

Values sequence_expand_as(Lowering& l) {
  const Segments segments = Segments::of(l, "Y");
  const Term x = with_count(term(l, "X"), segments.count(), "X must have a row for each sequence of Y");
  return {x.take(segments.segment_ids()), segments.offsets()};
}

Values sequence_slice(Lowering& l) {
  const Term x = term(l, "X");
  const Segments segments = Segments::of(l, "X");
  const Term skipped = checked_lengths(l, "Offset", segments.lengths());
  return values_of(pieces(x, segments.starts() + skipped, checked_lengths(l, "Length", segments.lengths() - skipped)));
}

Values sequence_reshape(Lowering& l) {
  const Term x = term(l, "X", 2), elements = Segments::of(l, "X").offsets() * x.size(1);
  const int64_t width = positive(l, "new_dim");
  return {x.reshape({-1, width}),
          (elements / width).checked(elements % width == 0, "a sequence does not fill whole rows")};
}

Values sequence_pad(Lowering& l) {
  const Segments segments = Segments::of(l, "X");
  Term lengths = segments.lengths(), steps = lengths.largest();
  if (l.integer("padded_length") != -1) {
    steps = steps.like(l.integer("padded_length"));
    lengths = lengths.checked(lengths <= steps, "a sequence is longer than padded_length");
  }
  return {Segments::of_lengths(lengths).pad(term(l, "X"), steps, term(l, "PadValue")), lengths};
}

Values sequence_unpad(Lowering& l) {
  const Term x = term(l, "X");
  const Segments segments = Segments::of_lengths(
      with_count(checked_lengths(l, "Length", x.size(1)), x.size(0), "Length must have a number for each sequence"));
  return {segments.unpad(x.rank() == 2 ? x.unsqueeze({2}) : x), segments.offsets()};
}

Values sequence_mask(Lowering& l) {
  const Term x = term(l, "X"), stated = Term(l, l.sizes("maxlen", {"MaxLenTensor"})).reshape({});
  const bool is_fixed = !l.optional_input("MaxLenTensor") && l.integer("maxlen") >= 0;
  const Term steps = is_fixed ? stated : select(stated < 0, x.largest(), stated);
  return {(x.like(x.iota(steps)) < x.unsqueeze({-1})).cast(dtype_of_code(l.integer("out_dtype")))};
}

Values sequence_conv(Lowering& l) {
  if (l.integer("contextStride") != 1) l.refuse("contextStride");
  const Term x = term(l, "X", 2), rows = x.size(0);
  const Segments segments = Segments::of(l, "X");
  const int64_t start = static_cast<int32_t>(l.integer("contextStart"));
  const Term read = x.places(0).unsqueeze({1}) + (x.iota(positive(l, "contextLength")) + start);
  const Term segment_ids = segments.segment_ids().unsqueeze({1});
  const Term before = read - segments.starts().take(segment_ids), after = read - segments.ends().take(segment_ids);
  const Term is_inside = (before >= 0) & (after < 0);
  // PaddingData holds the rows before a sequence, and then those after it.
  const Term context =
      l.flag("paddingTrainable")
          ? concat({x, term(l, "PaddingData", 2)})
                .take(select(is_inside, read, rows + std::max<int64_t>(-start, 0) + select(before < 0, before, after)))
          : with_extra_row(x, 0).take(select(is_inside, read, rows));
  return {matmul(context.flatten(1), term(l, "Filter", 2)), segments.offsets()};
}

Values lod_reset(Lowering& l) {
  // That would make a second level of offsets.
  if (l.flag("append") && l.optional_input("X.lod")) l.refuse("append");
  const Term x = term(l, "X");
  Term offsets(l, tensor::sizes(l, l.ints("target_lod")));
  if (const auto y = optional_term(l, "Y")) {
    offsets = offsets_or_none(l, "Y");
    const Term elements = y->flatten().slice(0, 0, select(offsets.size(0) == 0, y->flatten().size(0), 0));
    offsets = offsets.list({offsets, elements});
  }
  return {x, Segments::checked(offsets, x.size(0), "the new offsets (.lod0)").offsets()};
}

Values add_position_encoding(Lowering& l) {
  const Term x = term(l, "X"), half = x.size(-1) / 2;
  if (x.rank() != 2 && x.rank() != 3) fail("X must have rank 2 or 3, found {}", x.type());
  const Term positions = x.rank() == 3 ? x.places(1) : Segments::of(l, "X").positions();
  const Term exponents = select(half > 1, x.iota(half).cast(DType::F64) / max(half - 1, 1).cast(DType::F64), 1);
  const Term angles = positions.cast(DType::F64).unsqueeze({1}) / pow(10000, exponents);
  const Term waves = concat({Term::build(tensor::kSinOp, {angles}), Term::build(tensor::kCosOp, {angles})}, 1);
  return {x * l.real("alpha") + x.like(waves * l.real("beta")), offsets_or_none(l, "X")};
}

}  // namespace

Rows sequence_rows() {
  const std::vector<std::string_view> x = {"X", "X.lod"}, xy = {"X", "Y", "Y.lod", "X.lod"}, out = {"Out", "Out.lod"};
  return {
      {"sequence_pool",
       x,
       {"Out"},
       {{"pooltype", "AVERAGE"}, {"pad_value", 0.0}},
       sequence_pool,
       {"-", "{is_test~true} -> MaxIndex:i32"}},
      {"sequence_softmax", x, out, {}, sequence_softmax, {"-"}},
      {"sequence_reverse", x, {"Y", "Y.lod"}, {}, sequence_reverse, {"-"}},
      {"sequence_concat", x, out, {}, sequence_concat, {"-"}},
      {"sequence_expand", xy, out, {{"ref_level", -1}}, sequence_expand, {"-"}},
      {"sequence_expand_as", xy, out, {}, sequence_expand_as, {"-"}},
      {"sequence_slice", {"X", "X.lod", "Offset", "Length"}, out, {}, sequence_slice, {"-"}},
      {"sequence_reshape", x, out, {{"new_dim", Kind::Int}}, sequence_reshape, {"-"}},
      {"sequence_pad", {"X", "X.lod", "PadValue"}, {"Out", "Length"}, {{"padded_length", -1}}, sequence_pad, {"-"}},
      {"sequence_unpad", {"X", "Length"}, out, {}, sequence_unpad, {"-"}},
      {"sequence_mask",
       {"X", "MaxLenTensor"},
       {"Y"},
       {{"maxlen", -1}, {"out_dtype", 3}},
       sequence_mask,
       {"(X, @maxlen/MaxLenTensor)"}},
      {"sequence_conv",
       {"X", "X.lod", "Filter", "PaddingData"},
       out,
       {{"contextLength", Kind::Int}, {"contextStart", 0}, {"contextStride", 1}, {"paddingTrainable", false}},
       sequence_conv,
       {"-"}},
      {"lod_reset", xy, out, {{"target_lod", Ints{}}, {"append", false}}, lod_reset, {"-"}},
      {"add_position_encoding", x, out, {{"alpha", 1.0}, {"beta", 1.0}}, add_position_encoding},
  };
}

}  // namespace pirogue::paddle
