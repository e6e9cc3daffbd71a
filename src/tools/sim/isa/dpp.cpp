#include "tools/sim/isa/dpp.h"

#include <algorithm>

namespace rewarp::sim {
namespace {

struct Pattern {
  std::string_view name;
  /// `n` is the modifier's number. A row is 16 lanes, and `row` is the first of the lane's own.
  int (*from)(int lane, int row, int n);
};

constexpr Pattern kPatterns[] = {
    {"row_shl", [](int lane, int row, int n) { return lane + n < row + 16 ? lane + n : -1; }},
    {"row_shr", [](int lane, int row, int n) { return lane - n >= row ? lane - n : -1; }},
    {"row_ror", [](int lane, int row, int n) { return row + ((lane - n) & 15); }},
    {"row_mirror", [](int lane, int, int) { return lane ^ 15; }},
    {"row_half_mirror", [](int lane, int, int) { return lane ^ 7; }},
    {"row_share", [](int, int row, int n) { return row + n; }},
    {"row_newbcast", [](int, int row, int n) { return row + n; }},
    {"row_xmask", [](int lane, int, int n) { return lane ^ n; }},
    {"row_bcast", [](int lane, int row, int n) { return n == 15      ? row - 1
                                                        : lane >= 32 ? 31
                                                                     : -1; }},
    {"wave_shl", [](int lane, int, int) { return lane < 63 ? lane + 1 : -1; }},
    {"wave_shr", [](int lane, int, int) { return lane - 1; }},
    {"wave_rol", [](int lane, int, int) { return (lane + 1) & 63; }},
    {"wave_ror", [](int lane, int, int) { return (lane - 1) & 63; }},
};

bool readPattern(Syntax& syntax, Dpp& dpp) {
  for (const char* name : {"quad_perm", "dpp8"}) {
    const std::vector<int> order = syntax.list(name);
    if (order.empty()) continue;
    const int size = static_cast<int>(order.size());
    for (int lane = 0; lane < int{kMaxLanes}; ++lane) dpp.from[lane] = int8_t(lane / size * size + order[lane % size]);
    dpp.zeroFills = size == 8;
    return true;
  }
  for (const Pattern& pattern : kPatterns) {
    const auto value = syntax.modifier(pattern.name);
    if (!value) continue;
    const auto n = static_cast<int>(parseInteger(*value).value_or(0));
    for (int lane = 0; lane < int{kMaxLanes}; ++lane) dpp.from[lane] = int8_t(pattern.from(lane, lane & ~15, n));
    return true;
  }
  return false;
}

}  // namespace

uint64_t Dpp::permute(const Wave& wave, const uint32_t* in, uint32_t* out) const {
  const uint64_t readable = readsInactive ? ~uint64_t{0} : wave.exec();
  uint32_t values[kMaxLanes];
  uint64_t found = 0;
  for (unsigned lane = 0; lane < wave.lanes; ++lane) {
    const bool valid = from[lane] != kNoLane && readable >> from[lane] & 1;
    values[lane] = valid ? in[from[lane]] : 0;
    found |= uint64_t{valid} << lane;
  }
  std::copy_n(values, wave.lanes, out);
  return zeroFills ? enabled : enabled & found;
}

std::shared_ptr<const Dpp> decodeDpp(Syntax& syntax) {
  Dpp dpp;
  if (!readPattern(syntax, dpp)) return nullptr;
  const int64_t rows = syntax.number("row_mask", 0xf), banks = syntax.number("bank_mask", 0xf);
  for (unsigned lane = 0; lane < kMaxLanes; ++lane) {
    if (!(rows >> lane / 16 & banks >> lane / 4 % 4 & 1)) dpp.enabled &= ~(uint64_t{1} << lane);
  }
  dpp.zeroFills |= syntax.flag("bound_ctrl");
  dpp.readsInactive = syntax.number("fi") != 0;
  return std::make_shared<Dpp>(dpp);
}

}  // namespace rewarp::sim
