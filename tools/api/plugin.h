#pragma once

// What most plug-ins need: ops, formulas, passes and kernels. A plug-in defines `pirogue_register`.

#include "dialects/cf/cf.h"
#include "dialects/cf/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/paddle/lowering.h"
#include "dialects/tensor/flow.h"
#include "kernels/plugin.h"
#include "pir/inference.h"
#include "pir/rewriter.h"
#include "pir/walk.h"
#include "support/threads.h"
