// What the sanitizer learns from a kernel's code before it runs.
#pragma once

#include "machine/kernel.h"

namespace software_cuda {

// Sets `written_parameters`, and marks as atomic each load that only starts an atomic update.
void survey(Kernel& kernel);

}  // namespace software_cuda
