pir 1
// The least that needs a device.
program(%x: f32[1024]) -> ("y") {
  %y = tensor.tanh %x
  cf.return %y
}
