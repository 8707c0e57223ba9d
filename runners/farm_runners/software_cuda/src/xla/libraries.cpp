// NVML, cuDNN and cuBLAS, as far as XLA needs them to start. They compute nothing: a program that
// calls one is refused before it runs. In each, 0 is the status of success.
#include <cstdio>

#include "driver/device.h"

namespace software_cuda::xla {

namespace {

void driver_version(Device&, char* version, unsigned length) {
  std::snprintf(version, length, "580.0.0");
}

void card_by_bus_id(Device&, const char*, Handle* card) { give(card, 1); }

template <unsigned value>
void pcie_figure(Device&, Handle /*card*/, unsigned* figure) {
  give(figure, value);
}

void no_link(Device&) {
  constexpr auto kNotSupported = Status(3);
  throw Answer{kNotSupported};
}

// Its major version, its minor one, or its patch.
void cudnn_version(Device&, int part, int* value) { give(value, part == 0 ? 9 : 99); }

}  // namespace

extern "C" [[gnu::visibility("default")]] const char* cublasGetStatusString(int) {
  return "the software CUDA device has no cuBLAS";
}

EXPORT(nvmlInit_v2, accept);
EXPORT(nvmlSystemGetDriverVersion, driver_version);
EXPORT(nvmlDeviceGetHandleByPciBusId_v2, card_by_bus_id);

EXPORT(nvmlDeviceGetCurrPcieLinkGeneration, pcie_figure<4>);
EXPORT(nvmlDeviceGetCurrPcieLinkWidth, pcie_figure<16>);
EXPORT(nvmlDeviceGetNvLinkState, no_link);

EXPORT(cudnnGetProperty, cudnn_version);
EXPORT(cudnnCreate, answer<Handle{1}>);
EXPORT(cudnnDestroy, accept);
EXPORT(cublasCreate_v2, answer<Handle{1}>);
EXPORT(cublasDestroy_v2, accept);
EXPORT(cublasLtCreate, answer<Handle{1}>);
EXPORT(cublasLtDestroy, accept);

}  // namespace software_cuda::xla
