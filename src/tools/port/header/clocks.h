// A Radeon's counter of cycles has only 20 bits, so these count the 100 MHz wall clock, as cycles of 2.5 GHz.
// Needs: preference
// Keeps: clock clock64
#if defined(__HIPCC__) && !defined(__GFX9__)
REWARP_DEVICE REWARP_PREFERRED long long clock64() { return wall_clock64() * 25; }
REWARP_DEVICE REWARP_PREFERRED long long clock() { return clock64(); }
#endif
