include(Hip)

file(GLOB headers CONFIGURE_DEPENDS *.h)
foreach(gpu IN LISTS REWARP_SIM_GPUS)
  if(REWARP_HIP_ROOT)
    # The host's side of a comparison in f16 needs F16C.
    rewarp_hip_program(native_${gpu} GPU ${gpu} SOURCES native.hip DEPENDS ${headers}
                       OPTIONS -ffp-contract=off -Xarch_host -O0 -Xarch_host -mf16c)
  endif()
  rewarp_hip_test(sim_${gpu} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check.py $<TARGET_FILE:rewarp>
                  ${gpu} ${CMAKE_CURRENT_BINARY_DIR}/native_${gpu})
endforeach()
