set(ptx -arch=compute_80)
rewarp_nvcc_program(language SOURCES language.cu FLAGS ${ptx} ALL)
rewarp_nvcc_program(language_debug SOURCES language.cu FLAGS ${ptx} -G ALL)
rewarp_nvcc_program(algorithms SOURCES algorithms.cu FLAGS ${ptx} ALL)
rewarp_nvcc_program(lock_step SOURCES lock_step.cu FLAGS ${ptx} ALL)
rewarp_nvcc_program(guest SOURCES guest.cu FLAGS ${ptx} ALL)
rewarp_nvcc_program(radeon SOURCES radeon.cu FLAGS ${ptx} -std=c++20 ALL)
rewarp_nvcc_program(clusters SOURCES clusters.cu FLAGS -arch=compute_90 ALL)
rewarp_nvcc_program(newest_ptx SOURCES newest_ptx.cu FLAGS -arch=compute_120 -std=c++17 ALL)
rewarp_nvcc_program(faults SOURCES faults.cu FLAGS ${ptx} -lineinfo ALL)
rewarp_nvcc_program(host SOURCES host.cu ALL)
rewarp_nvcc_program(host_shared_per_thread SOURCES host.cu ALL
                    FLAGS ${ptx} -cudart=none -L${REWARP_CUDA_ROOT}/lib64 -l:libcudart.so.13
                          -Xlinker=-rpath,${REWARP_CUDA_ROOT}/lib64 --default-stream=per-thread)
foreach(name host language green)
  rewarp_nvcc_program(${name}_newest SOURCES ${name}.cu FLAGS ${ptx} NVCC ${PROJECT_SOURCE_DIR}/.deps/cuda-newest/bin/nvcc ALL)
endforeach()
rewarp_nvcc_program(no_ptx SOURCES ../../examples/vector_add.cu FLAGS -gencode=arch=compute_80,code=sm_80 ALL)
add_custom_target(programs DEPENDS language_program language_debug_program algorithms_program host_program lock_step_program
                  clusters_program faults_program newest_ptx_program host_shared_per_thread_program no_ptx_program edges_program vector_add_program bench_cuda_program
                  host_newest_program language_newest_program green_newest_program radeon_program)

foreach(tier compile interpret)
  add_test(NAME programs_${tier} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/run.py
           --build ${PROJECT_BINARY_DIR} --device cpu --tier ${tier})
  set_tests_properties(programs_${tier} PROPERTIES TIMEOUT 900)
endforeach()
add_dependencies(programs guest_program)

add_custom_target(test_runtimes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/runtimes/run.sh $<TARGET_FILE:rewarp> ${REWARP_NVCC}
                  DEPENDS rewarp rewarp_audit cuda USES_TERMINAL)
