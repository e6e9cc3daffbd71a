file(GLOB cases CONFIGURE_DEPENDS *.cases)
foreach(tier compile interpret)
  add_test(NAME oracle_${tier} COMMAND rewarp run --device cpu -- $<TARGET_FILE:oracle> ${cases})
  set_tests_properties(oracle_${tier} PROPERTIES TIMEOUT 900
                       ENVIRONMENT "REWARP_TIER=${tier};REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache")
endforeach()
