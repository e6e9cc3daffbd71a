// Makes an overload win over one of HIP's that has the same parameters.
// Needs: base
#define REWARP_PREFERRED __attribute__((enable_if(true, "")))
