#include "driver/device/gpu/stand_ins.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "compiler/ir/prepare.h"
#include "compiler/ptx/program.h"
#include "support/bits.h"
#include "support/stack.h"

namespace rewarp::device::gpu {
namespace {

constexpr uint32_t kThreads = 256, kMostBlocks = 4096;
constexpr uint64_t kWidestPiece = 16;

// The parameters of `transfer` are a StandIns::Transfer.
constexpr const char* kPtx = R"(.version 7.0
.target sm_70
.address_size 64
.entry rewarp_transfer(.param .u64 destination, .param .u64 source, .param .u64 destinationPitch,
                       .param .u64 sourcePitch, .param .u64 piecesInRow, .param .u64 pieces, .param .u32 pieceBytes,
                       .param .u32 pattern) {
  .reg .b64 %destination, %source, %destinationPitch, %sourcePitch, %piecesInRow, %pieces, %pieceBytes;
  .reg .b64 %piece, %step, %row, %offset, %to, %from;
  .reg .b32 %block, %blocks, %thread, %threads, %x, %y, %z, %w;
  .reg .pred %copies, %is;
  ld.param.u64 %destination, [destination];
  ld.param.u64 %source, [source];
  ld.param.u64 %destinationPitch, [destinationPitch];
  ld.param.u64 %sourcePitch, [sourcePitch];
  ld.param.u64 %piecesInRow, [piecesInRow];
  ld.param.u64 %pieces, [pieces];
  ld.param.u32 %pieceBytes, [pieceBytes];
  setp.ne.u64 %copies, %source, 0;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %piece, %thread;
  mul.wide.u32 %step, %blocks, %threads;
NEXT:
  setp.ge.u64 %is, %piece, %pieces;
  @%is ret;
  mov.u64 %row, 0;
  setp.eq.u64 %is, %piecesInRow, %pieces;
  @%is bra PLACE;
  div.u64 %row, %piece, %piecesInRow;
PLACE:
  mul.lo.u64 %offset, %row, %piecesInRow;
  sub.u64 %offset, %piece, %offset;
  mul.lo.u64 %offset, %offset, %pieceBytes;
  mad.lo.u64 %to, %row, %destinationPitch, %offset;
  add.u64 %to, %to, %destination;
  mad.lo.u64 %from, %row, %sourcePitch, %offset;
  add.u64 %from, %from, %source;
  add.u64 %piece, %piece, %step;
  ld.param.u32 %x, [pattern];
  mov.u32 %y, %x;
  mov.u32 %z, %x;
  mov.u32 %w, %x;
  setp.lt.u64 %is, %pieceBytes, 16;
  @%is bra WORD;
  @%copies ld.global.v4.u32 {%x, %y, %z, %w}, [%from];
  st.global.v4.u32 [%to], {%x, %y, %z, %w};
  bra NEXT;
WORD:
  setp.lt.u64 %is, %pieceBytes, 4;
  @%is bra HALF;
  @%copies ld.global.u32 %x, [%from];
  st.global.u32 [%to], %x;
  bra NEXT;
HALF:
  setp.lt.u64 %is, %pieceBytes, 2;
  @%is bra BYTE;
  @%copies ld.global.u16 %x, [%from];
  st.global.u16 [%to], %x;
  bra NEXT;
BYTE:
  @%copies ld.global.u8 %x, [%from];
  st.global.u8 [%to], %x;
  bra NEXT;
}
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
})";

static_assert(offsetof(codegen::gpu::FaultWords, launch) == 4 && codegen::gpu::FaultWords::kElsewhere == 0xffffffff);

size_t spanOf(size_t rowBytes, size_t rows, size_t pitch) { return (rows - 1) * pitch + rowBytes; }

/// The element, as often as it fits in a word.
uint32_t repeated(uint32_t element, uint32_t bytes) {
  const auto mask = static_cast<uint32_t>(lowBits(8 * bytes));
  return (element & mask) * (UINT32_MAX / mask);
}

}  // namespace

uint32_t FaultRecord::trapNumber() const {
  return std::atomic_ref(reinterpret_cast<codegen::gpu::FaultWords*>(onHost)->trap).load();
}

void FaultRecord::setOnHost(uint32_t trap) const {
  uint32_t none = 0;
  std::atomic_ref(reinterpret_cast<codegen::gpu::FaultWords*>(onHost)->trap).compare_exchange_strong(none, trap);
}

/// Each thread moves pieces of 1, 2, 4 or 16 bytes.
struct StandIns::Transfer {
  Address destination = 0;
  Address source = 0;  ///< Zero to store `pattern`.
  uint64_t destinationPitch = 0, sourcePitch = 0;
  uint64_t piecesInRow = 0, pieces = 0;
  uint32_t pieceBytes = 0, pattern = 0;
};

/// Zero unless they reach all of it. Memory that the application has registered has an address of its own for them.
Address StandIns::addressForKernels(Address start, size_t bytes) const {
  constexpr int kDevicePointer = 3;
  Address first = 0, last = 0;
  const bool known = driver_->current().pointerAttribute(&first, kDevicePointer, start) == 0 &&
                     driver_->pointerAttribute(&last, kDevicePointer, start + bytes - 1) == 0;
  return known && last - first == bytes - 1 ? first : 0;
}

bool StandIns::copy(Queue& queue, const Copy& copy) {
  const Transfer work{
      .destination = addressForKernels(copy.destination, spanOf(copy.bytes, copy.rows, copy.destinationPitch)),
      .source = addressForKernels(copy.source, spanOf(copy.bytes, copy.rows, copy.sourcePitch)),
      .destinationPitch = copy.destinationPitch,
      .sourcePitch = copy.sourcePitch};
  return work.source != 0 && transfer(queue, work, copy.bytes, copy.rows);
}

bool StandIns::fill(Queue& queue, const Fill& fill) {
  const size_t rowBytes = fill.count * fill.elementBytes;
  const Transfer work{.destination = addressForKernels(fill.destination, spanOf(rowBytes, fill.rows, fill.pitch)),
                      .destinationPitch = fill.pitch,
                      .pattern = repeated(fill.pattern, fill.elementBytes)};
  return transfer(queue, work, rowBytes, fill.rows);
}

bool StandIns::transfer(Queue& queue, Transfer work, uint64_t rowBytes, uint64_t rows) {
  if (work.destination == 0) return false;
  const uint64_t pitches = rows > 1 ? work.destinationPitch | work.sourcePitch : 0;
  const uint32_t alignment = 1U << std::countr_zero(work.destination | work.source | pitches | rowBytes | kWidestPiece);
  work.pieceBytes = alignment == 8 ? 4 : alignment;
  work.piecesInRow = rowBytes / work.pieceBytes;
  work.pieces = work.piecesInRow * rows;
  const auto blocks = static_cast<uint32_t>(std::min<uint64_t>(divideRoundingUp(work.pieces, kThreads), kMostBlocks));
  return launch(queue, "rewarp_transfer",
                {.grid = {blocks}, .block = {kThreads}, .parameters = std::as_bytes(std::span(&work, 1))});
}

bool StandIns::inheritTrap(Queue& queue, const FaultRecord& from, const FaultRecord& to) {
  const Address parameters[] = {from.onDevice, to.onDevice, to.onHost};
  return launch(queue, "rewarp_inherit_trap", {.parameters = std::as_bytes(std::span(parameters))});
}

GpuKernel& StandIns::kernel(const char* name) {
  const std::lock_guard lock(mutex_);
  if (!kernels_.contains(name)) {
    const ptx::Source source{.name = "Rewarp's stand-ins", .text = kPtx};
    const auto translate = [&] { return ir::prepare(ptx::Program(std::vector{source}).lower(name)); };
    kernels_.try_emplace(name, driver_, onOwnStack(translate), traps_);
  }
  return kernels_.at(name);
}

void StandIns::load() {
  kernel("rewarp_transfer").moduleFor({.block = {kThreads}});
  kernel("rewarp_inherit_trap").moduleFor({});
}

bool StandIns::launch(Queue& queue, const char* name, Launch launch) try {
  queue.launch(kernel(name), launch);
  return true;
} catch (const Error& error) {
  if (error.status() != Status::CompilerNotFound) throw;
  return false;
}

}  // namespace rewarp::device::gpu
