#pragma once

#include "norma/basics.h"
