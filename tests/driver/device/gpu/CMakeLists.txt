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
rewarp_hip_test(programs_gfx1100 COMMAND ${programs} --device sim:gfx1100 language/ lock_step/ clusters/ newest_ptx/ algorithms/ host/ guest/exit_ radeon/)
rewarp_hip_test(programs_gfx942 COMMAND ${programs} --device sim:gfx942 ${lock_step} algorithms/scan host/trap)
rewarp_hip_test(gpu_machines COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/machines.py ${PROJECT_BINARY_DIR})
rewarp_hip_test(gpu_selection COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/selection.sh $<TARGET_FILE:rewarp>
                ${PROJECT_BINARY_DIR}/examples/edges)
