// Finds the PTX in what a program gives the driver to load.
#pragma once

#include "machine/common.h"

namespace software_cuda {

// An image is PTX, a fat binary that holds PTX, or a cubin that was assembled with -lineinfo.
std::string ptx_in(const char* image, unsigned architecture);

}  // namespace software_cuda
