// Lanes run in step, so one that is done waiting cannot go on while another of its wave still spins.
// REWARP_AFTER_WAITING_WHILE(test) { work } is "while (test); work", but each lane works as soon as its own test fails.
// Needs: base
#define REWARP_AFTER_WAITING_WHILE(...)                                              \
  for (bool rewarpDone = false; __any(!rewarpDone); __builtin_amdgcn_wave_barrier()) \
    if (!rewarpDone && (rewarpDone = !(__VA_ARGS__)))
