file(GLOB cases CONFIGURE_DEPENDS *.cases)
foreach(tier compile interpret)
  add_test(NAME oracle_${tier} COMMAND rewarp run --device cpu -- $<TARGET_FILE:oracle> ${cases})
  set_tests_properties(oracle_${tier} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "REWARP_TIER=${tier};REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache")
endforeach()

# The matrix product has a routine for each level of x86-64.
foreach(level 1 3)
  add_test(NAME oracle_mma_level${level} COMMAND rewarp run --device cpu --tier interpret -- $<TARGET_FILE:oracle>
           ${CMAKE_CURRENT_SOURCE_DIR}/mma.cases)
  set_tests_properties(oracle_mma_level${level} PROPERTIES ENVIRONMENT REWARP_CPU_LEVEL=${level})
endforeach()
