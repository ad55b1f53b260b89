// What NVRTC knows with no #include. clang gets it before every source.
#pragma once

#include <fusedlab/keywords.h>
#include <fusedlab/vectors.h>

#include <fusedlab/atomics.h>
#include <fusedlab/conversions.h>
#include <fusedlab/integers.h>
#include <fusedlab/library.h>
#include <fusedlab/maths.h>
#include <fusedlab/memory.h>
#include <fusedlab/rounding.h>
#include <fusedlab/threads.h>
#include <fusedlab/warps.h>
