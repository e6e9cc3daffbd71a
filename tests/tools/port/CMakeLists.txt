include(Hip)

rewarp_unit_test(port LINK rewarp_port)

# How a project is built does not depend on the GPU. longer.sh tries the other GPUs' matrix units.
set(choice_gfx942 -k "not (project or make or file or matrix)")
foreach(gpu gfx1100 gfx942)
  rewarp_hip_test(port_${gpu} COMMAND ${REWARP_PYTEST} -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py
                  ${choice_${gpu}}
                  ENVIRONMENT REWARP_TEST_BUILD=${PROJECT_BINARY_DIR} REWARP_TEST_GPU=${gpu})
endforeach()
rewarp_hip_test(port_proof COMMAND ${REWARP_PYTEST} -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_proof.py
                ENVIRONMENT REWARP_TEST_BUILD=${PROJECT_BINARY_DIR} TEST_NVCC=${REWARP_NVCC})
rewarp_hip_test(port_intrinsics COMMAND ${REWARP_PYTEST} -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_intrinsics.py
                ENVIRONMENT REWARP_TEST_BUILD=${PROJECT_BINARY_DIR} TEST_NVCC=${REWARP_NVCC})
