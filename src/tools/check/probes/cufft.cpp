// Transforms a short real signal.
#include <cufft.h>

#include "tools/check/probes/probe.h"

int main() {
  using namespace rewarp::probe;
  const std::string device = openDevice();
  const CUdeviceptr signal = upload<float>({1, 2, 4, 8}), spectrum = upload(std::vector<float>(6));
  cufftHandle plan = 0;
  REQUIRE(cufftPlan1d, &plan, 4, CUFFT_R2C, 1);
  REQUIRE(cufftExecR2C, plan, reinterpret_cast<cufftReal*>(signal), reinterpret_cast<cufftComplex*>(spectrum));
  expectAt(spectrum, {15, 0, -3, 6, -5, 0}, 1e-5f);
  std::puts(device.c_str());
}
