#include "driver/device/gpu/stand_ins.h"

#include <atomic>

#include "driver/device/transfer.h"

namespace rewarp::device::gpu {
namespace {

constexpr const char* kAgeTrap = "rewarp_age_trap";

constexpr const char* kPtx = R"(.version 7.0
.target sm_70
.address_size 64
.entry rewarp_inherit_trap(.param .u64 from, .param .u64 onDevice, .param .u64 onHost) {
  .reg .b64 %address;
  .reg .b32 %trap;
  .reg .pred %none;
  ld.param.u64 %address, [from];
  ld.volatile.global.u32 %trap, [%address];
  setp.eq.u32 %none, %trap, 0;
  @%none ret;
  ld.param.u64 %address, [onDevice];
  st.global.v2.u32 [%address], {%trap, 0xffffffff};
  ld.param.u64 %address, [onHost];
  st.volatile.global.u32 [%address], %trap;
  ret;
}
.entry rewarp_age_trap(.param .u64 onDevice) {
  .reg .b64 %address;
  .reg .b32 %trap;
  .reg .pred %any;
  ld.param.u64 %address, [onDevice];
  ld.volatile.global.u32 %trap, [%address];
  setp.ne.u32 %any, %trap, 0;
  @%any st.global.u32 [%address + 4], 0xffffffff;
  ret;
})";

static_assert(offsetof(codegen::gpu::FaultWords, launch) == 4 && codegen::gpu::FaultWords::kElsewhere == 0xffffffff);

}  // namespace

uint32_t FaultRecord::trapNumber() const {
  return std::atomic_ref(reinterpret_cast<codegen::gpu::FaultWords*>(onHost)->trap).load();
}

void FaultRecord::setOnHost(uint32_t trap) const {
  uint32_t none = 0;
  std::atomic_ref(reinterpret_cast<codegen::gpu::FaultWords*>(onHost)->trap).compare_exchange_strong(none, trap);
}

/// Zero unless they reach all of it. Memory that the application has registered has an address of its own for them.
Address StandIns::addressForKernels(Address start, size_t bytes) const {
  constexpr int kDevicePointer = 3;
  Address first = 0, last = 0;
  const bool known = driver_->current().pointerAttribute(&first, kDevicePointer, start) == 0 &&
                     driver_->pointerAttribute(&last, kDevicePointer, start + bytes - 1) == 0;
  return known && last - first == bytes - 1 ? first : 0;
}

bool StandIns::copy(Queue& queue, Copy copy) {
  copy.destination = addressForKernels(copy.destination, spanOf(copy.bytes, copy.rows, copy.destinationPitch));
  copy.source = addressForKernels(copy.source, spanOf(copy.bytes, copy.rows, copy.sourcePitch));
  return copy.destination != 0 && copy.source != 0 && launch(queue, Transfer::kKernel, Transfer(copy).launch());
}

bool StandIns::fill(Queue& queue, Fill fill) {
  fill.destination = addressForKernels(fill.destination, spanOf(fill.count * fill.elementBytes, fill.rows, fill.pitch));
  return fill.destination != 0 && launch(queue, Transfer::kKernel, Transfer(fill).launch());
}

bool StandIns::inheritTrap(Queue& queue, const FaultRecord& from, const FaultRecord& to) {
  const Address parameters[] = {from.onDevice, to.onDevice, to.onHost};
  return launch(queue, "rewarp_inherit_trap", {.parameters = std::as_bytes(std::span(parameters))});
}

bool StandIns::ageTrap(Queue& queue, const FaultRecord& record) {
  return launch(queue, kAgeTrap, {.parameters = std::as_bytes(std::span(&record.onDevice, 1))});
}

GpuKernel& StandIns::kernel(const char* name) {
  const std::lock_guard lock(mutex_);
  if (!kernels_.contains(name)) {
    const bool transfers = std::string_view(name) == Transfer::kKernel;
    kernels_.try_emplace(name, driver_, transfers ? Transfer::kernel() : ownKernel(kPtx, name), traps_);
    kernels_.at(name).runsAfterTrap = std::string_view(name) == kAgeTrap;
  }
  return kernels_.at(name);
}

GpuKernel& StandIns::transfer() { return kernel(Transfer::kKernel); }

void StandIns::load() {
  if (loaded_) return;
  transfer().moduleFor(Launch{.block = {Transfer::kThreads}});
  kernel("rewarp_inherit_trap").moduleFor(Launch{});
  kernel(kAgeTrap).moduleFor(Launch{});
  loaded_ = true;
}

bool StandIns::launch(Queue& queue, const char* name, Launch launch) try {
  queue.launch(kernel(name), launch);
  return true;
} catch (const Error& error) {
  if (error.status() != Status::CompilerNotFound) throw;
  return false;
}

}  // namespace rewarp::device::gpu
