pir 1
// Two independent rankings, each of which is one thread's work.
program(%a: f32[A], %b: f32[B]) -> ("best_a", "best_b") {
  %k = tensor.constant {value = dense<i64[], [100]>}
  %best_a, %places_a = tensor.top_k %a, %k
  %best_b, %places_b = tensor.top_k %b, %k
  cf.return %best_a, %best_b
}
