#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "program.h"

// What particles.ptx should compute.

constexpr int kBlock = 64, kCount = 16 * kBlock, kSteps = 40;
constexpr float kTime = 0.02F, kField[] = {-9.8F, 0.5F};

struct Particle {
  float height, speed;
};

struct Simulation {
  std::vector<Particle> particles;
  std::vector<float> masses;
  unsigned bounces = 0;

  explicit Simulation(int seed) {
    for (int i = 0; i < kCount; ++i) {
      particles.push_back({0.5F + static_cast<float>((i * 37 + seed) % 100) / 20, 0});
      masses.push_back(static_cast<float>(1 + i % 5));
    }
  }

  void step() {
    const std::vector<Particle> before = particles;
    for (int i = 0; i < kCount; ++i) {
      Particle& own = particles[i];
      const float pull = (before[i - i % kBlock + (i + 1) % kBlock].height - own.height) * kField[1];
      own.speed += (pull / std::sqrt(masses[i]) + kField[0]) * kTime;
      own.height += own.speed * kTime;
      if (own.height < 0) own = {-own.height, -own.speed}, ++bounces;
    }
  }

  void expect(const Particle* found, unsigned counted) const {
    for (int i = 0; i < kCount; ++i) {
      EXPECT(std::abs(found[i].height - particles[i].height) < 1e-3F &&
             std::abs(found[i].speed - particles[i].speed) < 1e-3F);
    }
    EXPECT(counted == bounces && bounces > 100);
  }
};

/// As CUDA 3.2 and older wrote them.
struct OldFatBinary {
  const char* entries[6];
  uintptr_t header[16] = {0x1ee55a01, 4, 0, 0, 0, 0, reinterpret_cast<uintptr_t>(entries)};

  explicit OldFatBinary(const char* ptx) : entries{"compute_10", "not the newest", "compute_11", ptx} {}
};
