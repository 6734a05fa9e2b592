#pragma once

// The whole API: that of C, and in C++ that of C++ too.

#include "norma/c.h"

#ifdef __cplusplus
#include "norma/model.h"
#include "norma/norm.h"
#endif
