# The tests run the examples, so a build with tests includes them.
if(REWARP_TESTS)
  set(always ALL)
endif()
rewarp_nvcc_program(edges SOURCES edges.cu png.c FLAGS -O2 ${always})
rewarp_nvcc_program(vector_add SOURCES vector_add.cu FLAGS -O2 ${always})
