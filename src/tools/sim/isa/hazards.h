#pragma once

#include <bitset>
#include <cstdint>

// On RDNA 4, once a vector instruction has read a pair of scalar registers, later reads of that pair may miss a write
// unless `s_wait_alu` stands between them:
//
//   v_add_nc_u32 v0, s4, v0     the pair s[4:5] is exposed from here on
//   s_add_co_i32 s4, s4, 1
//   s_wait_alu depctr_sa_sdst(0)
//   v_add_nc_u32 v0, s4, v0     without the wait, this may add the old s4
//
// LLVM's pass AMDGPUWaitSGPRHazards states the rules. We apply them to the path that a wave really takes.
namespace rewarp::sim {

class Syntax;

using ScalarSet = std::bitset<128>;

/// What one instruction does that bears on the hazard.
struct ScalarTraffic {
  enum class Kind : uint8_t { None, Scalar, Vector, Wait };

  Kind kind = Kind::None;
  ScalarSet reads, writes;
  ScalarSet readPairs;  ///< Both registers of each pair that it reads from.
  /// For a Wait: the registers whose writes by each unit are over afterwards.
  ScalarSet settlesScalarWrites, settlesVectorWrites;
};

ScalarTraffic scalarTrafficOf(const Syntax& syntax);

/// Of one wave.
class ScalarHazards {
 public:
  /// Throws if the instruction may read an old value.
  void step(const ScalarTraffic& traffic);

 private:
  ScalarSet exposed_, scalarWrites_, vectorWrites_;
};

}  // namespace rewarp::sim
