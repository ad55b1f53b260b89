// Only the __pipeline_ functions. nvcuda::experimental::pipeline is left out.
#pragma once

#include <cuda_pipeline_primitives.h>
