# The oracle suite and the test programs on the virtual Radeon. `make test-amd` runs the whole matrix.
include(Hip)

file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/compiler/oracle/*.cases)
set(programs ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/programs/run.py --build ${PROJECT_BINARY_DIR})
foreach(gpu IN LISTS REWARP_SIM_GPUS)
  rewarp_hip_test(oracle_${gpu} COMMAND $<TARGET_FILE:rewarp> run --device sim:${gpu} -- $<TARGET_FILE:oracle> ${cases})
endforeach()

# Each program pays for the start of AMD's runtime, so these are the ones in which the GPUs differ.
set(lock_step lock_step/ language/spin language/threads_wait language/divergent language/warp language/grid
              clusters/threads newest_ptx/wide)
rewarp_hip_test(programs_gfx1100 COMMAND ${programs} --device sim:gfx1100 language/ lock_step/ clusters/ newest_ptx/ algorithms/ host/ guest/exit_ guest/rand_ radeon/)
rewarp_hip_test(programs_gfx942 COMMAND ${programs} --device sim:gfx942 ${lock_step} algorithms/scan host/trap)

rewarp_nvcc_program(launches SOURCES launches.cu FLAGS -arch=compute_80 ALL)
set(launches ${CMAKE_CURRENT_BINARY_DIR}/launches cooperative_launches_that_occupancy_allows replays_follow_changes
             replays_copy_within_a_series replays_let_each_kernel_see_the_one_before)
set(run $<TARGET_FILE:rewarp> run --cache-dir ${PROJECT_BINARY_DIR}/tests/cache --device)
add_test(NAME launches_cpu COMMAND ${run} cpu,cpu -- ${launches} peers replays_stop_at_a_trap)
rewarp_hip_test(launches_gfx942 COMMAND ${run} sim:gfx942,gfx942 -- ${launches} peers replays_stop_at_a_trap)
# The simulated Radeons do not show their memory to the bus, so copies between them go through the host.
rewarp_hip_test(launches_gfx1100 ENVIRONMENT EXPECT_NO_PEERS=1
                COMMAND ${run} sim:gfx1100,gfx1100 -- ${launches} peers replays_stop_at_a_trap)

foreach(gpu gfx1100 gfx942)
  rewarp_hip_test(tensor_kernels_${gpu} COMMAND $<TARGET_FILE:rewarp> run --device sim:${gpu} -- ${PROJECT_BINARY_DIR}/bench/bench_tensor 128 1)
endforeach()
rewarp_hip_test(gpu_machines COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/machines.py ${PROJECT_BINARY_DIR})
rewarp_hip_test(gpu_selection COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/selection.sh $<TARGET_FILE:rewarp>
                ${PROJECT_BINARY_DIR}/examples/edges)
