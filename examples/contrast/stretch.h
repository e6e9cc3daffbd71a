#pragma once

#include <cstdint>

constexpr int kTile = 32;

/// Brightens each 32 by 32 tile that is darker than the median tile, until its mean is the median's.
/// `pixels` is RGBA in device memory, and both sides are multiples of kTile. Returns the median tile's sum of luma.
unsigned brightenShadows(uint32_t* pixels, int width, int height);
