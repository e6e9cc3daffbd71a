include(Hip)

add_executable(random_programs generator.cpp pointers.cpp fragments.cpp main.cpp)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(random_programs PRIVATE -O1)
target_link_libraries(random_programs PRIVATE rewarp_support cuda_headers)

set(cache REWARP_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
set(program $<TARGET_FILE:random_programs>)
add_test(NAME random_interpret COMMAND rewarp run --device cpu -- ${program} 0 400)
add_test(NAME random_compile COMMAND rewarp run --device cpu -- ${program} 0 30)
add_test(NAME random_compile_baseline COMMAND rewarp run --device cpu -- ${program} 30 34)
add_test(NAME random_compile_avx2 COMMAND rewarp run --device cpu -- ${program} 34 46)
set_tests_properties(random_compile_avx2 PROPERTIES TIMEOUT 600
                     ENVIRONMENT "REWARP_TIER=compile;REWARP_CPU_LEVEL=3;${cache}")
add_test(NAME random_continuations COMMAND rewarp run --device cpu -- ${program} 0 16)
set_tests_properties(random_continuations PROPERTIES TIMEOUT 600
                     ENVIRONMENT "REWARP_CPU_FORM=continuations;${cache}")
add_test(NAME random_interleaved COMMAND rewarp run --device cpu --tier compile -- ${program} 0 24)
set_tests_properties(random_interleaved PROPERTIES TIMEOUT 600
                     ENVIRONMENT "REWARP_CPU_FORM=interleaved;${cache}-interleaved")
set_tests_properties(random_interpret PROPERTIES TIMEOUT 600 ENVIRONMENT "REWARP_TIER=interpret")
set_tests_properties(random_compile PROPERTIES TIMEOUT 600 ENVIRONMENT "REWARP_TIER=compile;${cache}")
set_tests_properties(random_compile_baseline PROPERTIES TIMEOUT 600
                     ENVIRONMENT "REWARP_TIER=compile;REWARP_CPU_LEVEL=1;${cache}")
add_test(NAME random_pointers_interpret COMMAND rewarp run --device cpu --tier interpret -- ${program} --pointers 0 600)
add_test(NAME random_pointers_compile COMMAND rewarp run --device cpu --tier compile -- ${program} --pointers 0 24)
set_tests_properties(random_pointers_interpret random_pointers_compile PROPERTIES TIMEOUT 600 ENVIRONMENT "${cache}")
add_test(NAME random_fragments_interpret COMMAND rewarp run --device cpu --tier interpret -- ${program} --fragments 0 300)
add_test(NAME random_fragments_compile COMMAND rewarp run --device cpu --tier compile -- ${program} --fragments 0 4)
set_tests_properties(random_fragments_interpret random_fragments_compile PROPERTIES TIMEOUT 600 ENVIRONMENT "${cache}")
# Seven seeds in a row cover the kinds of product.
rewarp_hip_test(random_fragments_gfx1100 COMMAND rewarp run --device sim:gfx1100 -- ${program} --fragments 0 7)
rewarp_hip_test(random_fragments_gfx1200 COMMAND rewarp run --device sim:gfx1200 -- ${program} --fragments 7 14)
rewarp_hip_test(random_fragments_gfx942 COMMAND rewarp run --device sim:gfx942 -- ${program} --fragments 14 21)
foreach(gpu gfx1100 gfx942)
  rewarp_hip_test(random_pointers_${gpu} COMMAND rewarp run --device sim:${gpu} -- ${program} --pointers 0 40)
  rewarp_hip_test(random_${gpu} COMMAND rewarp run --device sim:${gpu} -- ${program} 0 12)
endforeach()
