// What a training program does to gradients before it applies them.

#include "dialects/attributes.h"
#include "dialects/paddle/terms.h"

namespace pirogue::paddle {
namespace {

Values unchanged(Lowering& l) { return {l.input(l.row().inputs[0])}; }

Values clip_by_norm(Lowering& l) {
  const Term x = term(l, "X").widened(), norm = sqrt((x * x).total(Reduction::Sum));
  return {term(l, "X").like(x * select(norm > l.real("max_norm"), l.real("max_norm") / norm, 1))};
}

Values check_finite_and_unscale(Lowering& l) {
  const Term scale = term(l, "Scale").reshape({});
  Term found_inf = scale.integer(0).cast(DType::Bool);
  Values results;
  for (const Term& gradient : tensor::terms_of(l, l.inputs("X"))) {
    found_inf = found_inf | is_not_finite(gradient).total(Reduction::Max);
    results.push_back(gradient.like(scale.like(gradient) * (1 / scale)));
  }
  results.push_back(found_inf.flatten());
  return results;
}

// The scale falls after some steps that overflowed, and rises after many that did not.
Values update_loss_scaling(Lowering& l) {
  const Term found_inf = term(l, "FoundInfinite").reshape({}), scale = term(l, "PrevLossScaling");
  Values results;
  for (const Term& gradient : tensor::terms_of(l, l.inputs("X"))) results.push_back(select(found_inf, 0, gradient));
  const Term good = select(found_inf, 0, term(l, "InGoodSteps") + 1),
             bad = select(found_inf, term(l, "InBadSteps") + 1, 0);
  const Term rises = good == l.integer("incr_every_n_steps"), falls = bad == l.integer("decr_every_n_nan_or_inf");
  const Term higher = scale * l.real("incr_ratio"), lower = max(scale * l.real("decr_ratio"), 1);
  const Term next = select(falls, lower, select(rises, select(is_not_finite(higher), scale, higher), scale));
  const Term stays = scale.with(l.scalar(DType::Bool, "stop_update", "StopUpdate"));
  results.insert(results.end(),
                 {select(stays, scale, next), select(stays, term(l, "InGoodSteps"), select(rises, 0, good)),
                  select(stays, term(l, "InBadSteps"), select(falls, 0, bad))});
  return results;
}

// Paddle also aliases them, which only its own fused kernels rely on.
Values coalesce(Lowering& l) {
  if (!l.flag("copy_data")) l.refuse("copy_data");
  Values results = l.inputs("Input");
  Terms flat;
  for (Value* part : results) flat.push_back(Term(l, part).flatten());
  results.push_back(concat(flat));
  return results;
}

}  // namespace

Rows gradient_rows() {
  Rows rows = {
      {"grad_add", {"X", "Y"}, {"Out"}, {}, [](Lowering& l) { return Values{term(l, "X") + term(l, "Y")}; }},
      // The gradient of a fake quantisation, as Paddle spells it.
      {"stright_throuth_estimator_grad", {"Out@GRAD"}, {"X@GRAD"}, {}, unchanged},
      {"memcpy", {"X"}, {"Out"}, {}, unchanged},
      {"merge_selected_rows", {"X"}, {"Out"}, {}, unchanged},
      {"get_tensor_from_selected_rows", {"X"}, {"Out"}, {}, unchanged},
      {"clip_by_norm", {"X"}, {"Out"}, {{"max_norm", Kind::Float}}, clip_by_norm, read_only()},
      {"check_finite_and_unscale", {"X", "Scale"}, {"Out[]", "FoundInfinite"}, {}, check_finite_and_unscale},
      {"update_loss_scaling",
       {"X", "FoundInfinite", "PrevLossScaling", "InGoodSteps", "InBadSteps", "StopUpdate"},
       {"Out[]", "LossScaling", "OutGoodSteps", "OutBadSteps"},
       {{"incr_every_n_steps", Kind::Int},
        {"decr_every_n_nan_or_inf", Kind::Int},
        {"incr_ratio", Kind::Float},
        {"decr_ratio", Kind::Float},
        {"stop_update", 0.0}},
       update_loss_scaling},
      {"coalesce_tensor",
       {"Input"},
       {"Output[]", "FusedOutput"},
       {{"copy_data", false}},
       coalesce,
       read_only("(Input[])")},
  };
  for (Row& row : rows) {
    if (!row.spelling.is_read_only) row.spelling = {"-", "-"};
  }
  return rows;
}

}  // namespace pirogue::paddle
