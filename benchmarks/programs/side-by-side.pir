pir 1
// The two results of a split are ranked independently, and each ranking is one thread's work.
program(%x: f32[N]) -> ("best_a", "best_b") {
  %a, %b = tensor.split %x {count = 2}
  %k = tensor.constant {value = dense<i64[], [100]>}
  %best_a, %places_a = tensor.top_k %a, %k
  %best_b, %places_b = tensor.top_k %b, %k
  cf.return %best_a, %best_b
}
