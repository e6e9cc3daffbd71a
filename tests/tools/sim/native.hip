// One program for each GPU, because every HIP source file costs seconds to compile.
#include "arithmetic.h"
#include "runtime.h"
#include "scenes.h"
#include "waves.h"

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (count > 1) {
    scenes::play(arguments[1]);
  } else {
    arithmetic::test();
    waves::test();
    runtime::test();
  }
  return failures != 0;
}
