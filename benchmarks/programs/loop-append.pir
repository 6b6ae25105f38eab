pir 1
// Appends x * i to a list, n times, and stacks the list.
program(%n: i64[], %x: f32[A]) -> ("y") {
  %zero = tensor.constant {value = dense<i64[], [0]>}
  %one = tensor.constant {value = dense<i64[], [1]>}
  %empty = cf.list_new
  %starts = tensor.less %zero, %n
  %trips, %last = cf.while %starts, %zero, %empty do(%i: i64[], %old: !cf.list<f32[A]>) {
    %scale = tensor.cast %i {to = f32}
    %item = tensor.mul %x, %scale
    %length = cf.list_length %old
    %next = cf.list_write %old, %length, %item
    %j = tensor.add %i, %one
    %again = tensor.less %j, %n
    cf.yield %again, %j, %next
  }
  %y, %sizes = cf.list_concat %last {stack = true}
  cf.return %y
}
