// Makes an overload win over one of HIP's that has the same parameters.
// Needs: base
#define REWARP_PREFERRED __attribute__((enable_if(true, "")))
// Makes a function of the program win over HIP's, and over this header's.
#define REWARP_OWN __attribute__((enable_if(true, ""), enable_if(true, "")))
