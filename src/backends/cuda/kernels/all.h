#pragma once

// A run() for each Kernel. They reach memory only through load() and store(), where the emulator checks them.

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/heads.h"
#include "backends/cuda/kernels/narrow_product.h"
#include "backends/cuda/kernels/plain_attention.h"
#include "backends/cuda/kernels/recurrent.h"
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/kernels/selection.h"
#include "backends/cuda/kernels/slab_product.h"
