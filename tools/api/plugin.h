#pragma once

// All that a plug-in is written against. It defines `pirogue_register`.

#include "dialects/cf/cf.h"
#include "dialects/paddle/lowering.h"
#include "dialects/tensor/flow.h"
#include "kernels/plugin.h"
#include "pir/inference.h"
#include "pir/rewriter.h"
#include "pir/walk.h"
#include "support/threads.h"
