pir 1
// tanh(a * b + a) * sigmoid(b)
program(%a: f32[A, B], %b: f32[C, D]) -> ("y") {
  %product = tensor.mul %a, %b
  %sum = tensor.add %product, %a
  %left = tensor.tanh %sum
  %right = tensor.sigmoid %b
  %y = tensor.mul %left, %right
  cf.return %y
}
