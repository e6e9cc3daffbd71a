// Special registers.

#include <algorithm>

#include "compiler/ptx/lower/cluster.h"
#include "compiler/ptx/lower/kernel.h"
#include "compiler/ptx/services.h"

namespace rewarp::ptx {
namespace {

using ir::Special;

constexpr unsigned kWarpsPerProcessor = 48;  // as compute capability 8.6 has

std::optional<Value> readDimension(Emitter& e, const Operand& source) {
  static constexpr std::pair<std::string_view, Special> kVectors[] = {{"%tid", Special::ThreadX},
                                                                      {"%ntid", Special::BlockSizeX},
                                                                      {"%ctaid", Special::BlockX},
                                                                      {"%nctaid", Special::GridSizeX}};
  for (const auto& [name, x] : kVectors) {
    if (name != source.name) continue;
    const auto along = [&](size_t axis) { return e.special(static_cast<Special>(static_cast<size_t>(x) + axis)); };
    return component(e, source, {along(0), along(1), along(2)});
  }
  return std::nullopt;
}

std::optional<Value> readLaneMask(Emitter& e, std::string_view relation) {
  const auto fromLane = [&](uint64_t bits) { return e.emit(Op::Shl, {e.word(bits), e.lane()}); };
  if (relation == "eq") return fromLane(1);
  if (relation == "ge") return fromLane(~0U);
  if (relation == "gt") return fromLane(~1U);
  if (relation == "lt") return e.invert(fromLane(~0U));
  if (relation == "le") return e.invert(fromLane(~1U));
  return std::nullopt;
}

Value highWord(Emitter& e, Value value) { return e.resize(e.emitWith(Op::ShrU, value, 32), Type::B32); }

std::optional<Value> readClock(Emitter& e, std::string_view name) {
  const bool cycles = name == "%clock" || name == "%clock64" || name == "%clock_hi";
  if (!cycles && name != "%globaltimer" && name != "%globaltimer_lo" && name != "%globaltimer_hi") return std::nullopt;
  const Value time = e.emit(Op::Clock, {}, {.imm = cycles ? ir::kClockCycles : ir::kClockNanoseconds});
  return name.ends_with("_hi") ? highWord(e, time) : time;
}

bool isNumbered(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() && name[prefix.size()] >= '0' &&
         name[prefix.size()] <= '9';
}

std::optional<Value> readScalar(Emitter& e, std::string_view name) {
  static constexpr std::pair<std::string_view, Special> kScalars[] = {
      {"%laneid", Special::Lane},
      {"%warpid", Special::Warp},
      {"%smid", Special::Processor},
      {"%nsmid", Special::ProcessorCount},
      {"%dynamic_smem_size", Special::DynamicSharedBytes}};
  for (const auto& [known, special] : kScalars) {
    if (known == name) return e.special(special);
  }
  if (name == "%nwarpid") return e.word(kWarpsPerProcessor);
  if (name == "%gridid") return e.service(kGridIdVariable);
  if (name == "%total_smem_size" || name == "%aggr_smem_size") {
    const Value fixed = e.word(0);
    e.kernel().bindToDynamicShared(fixed, 1);
    return e.apply(Op::Add, fixed, e.special(Special::DynamicSharedBytes));
  }
  if (name == "%reserved_smem_offset_end" || name == "%reserved_smem_offset_cap") {
    return e.word(e.kernel().groupScratchOffset() + KernelLowering::kGroupScratchBytes);
  }
  if (name == "%reserved_smem_offset_begin" || name == "%reserved_smem_offset_0" || name == "%reserved_smem_offset_1") {
    return e.word(e.kernel().groupScratchOffset());
  }
  // Zero says that no kernel launched this graph, that the device has one domain, and that blocks get no global memory.
  static constexpr std::string_view kZeros[] = {"%current_graph_exec", "%locality_domain_id",
                                                "%locality_domain_supplemental_sm", "%perctamemoryoffset",
                                                "%perctamemorysize"};
  if (std::ranges::count(kZeros, name) != 0) return e.word(0);
  // Cooperative groups find the grid's workspace in these two.
  if (name == "%envreg1") return highWord(e, e.service(kGridWorkspaceVariable));
  if (name == "%envreg2") return e.resize(e.service(kGridWorkspaceVariable), Type::B32);
  if (isNumbered(name, "%envreg") || isNumbered(name, "%pm")) return e.word(0);
  if (name.starts_with("%lanemask_")) return readLaneMask(e, name.substr(name.find('_') + 1));
  return readClock(e, name);
}

}  // namespace

Value component(Emitter& e, const Operand& source, const std::array<Value, 3>& values) {
  const size_t axis = std::string_view("xyzw").find(source.selector);
  if (source.selector.size() != 1 || axis > 3) e.reject(format("{} needs .x, .y or .z", source.name));
  return axis == 3 ? e.word(0) : values[axis];
}

std::optional<Value> readSpecialRegister(Emitter& e, const Operand& source) {
  if (source.offset != 0 || source.indexed) return std::nullopt;
  if (const std::optional<Value> value = readDimension(e, source)) return value;
  if (const auto value = source.selector.empty() ? readScalar(e, source.name) : std::nullopt) return value;
  return readClusterRegister(e, source);
}

}  // namespace rewarp::ptx
