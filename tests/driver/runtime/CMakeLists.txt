include(Hip)

set(run $<TARGET_FILE:rewarp> run --cache-dir ${PROJECT_BINARY_DIR}/tests/cache)
set(textures -- env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/helpers ${Python3_EXECUTABLE} -B
             ${CMAKE_CURRENT_SOURCE_DIR}/textures.py)
# Each kernel takes a moment to compile, so only the interpreter runs them all.
set(some "2d mirror normalized linear" "2d border texels point" "u8 x4 linear" "f16 x2 linear" "s8 buffer" "level u8"
         "3d border normalized linear" "seamless True" "gather r" "suld.b.2d.v4.b32.clamp" "sust.p f16"
         "sured.b.min.2d.s32" "legacy pitch wrap True" "fault: outside a surface")
add_test(NAME textures_interpret COMMAND ${run} --device cpu --tier interpret ${textures})
add_test(NAME textures_compile COMMAND ${run} --device cpu --tier compile ${textures} ${some})

rewarp_nvcc_program(children SOURCES children.cu FLAGS -arch=compute_80 -rdc=true ALL)
set(children ${CMAKE_CURRENT_BINARY_DIR}/children)
file(STRINGS children.cu cases REGEX "^CASE")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS children.cu)
list(TRANSFORM cases REPLACE "CASE\\((.*)\\).*" "\\1")
foreach(case IN LISTS cases)
  foreach(tier compile interpret)
    add_test(NAME children_${case}_${tier} COMMAND ${run} --device cpu --tier ${tier} -- ${children} ${case})
    set_tests_properties(children_${case}_${tier} PROPERTIES TIMEOUT 120)
  endforeach()
endforeach()

foreach(gpu gfx1100 gfx942)
  rewarp_hip_test(textures_${gpu} COMMAND ${run} --device sim:${gpu} ${textures} ${some})
  foreach(case order shapes_and_parameters copies_and_fills errors)
    rewarp_hip_test(children_${case}_${gpu} COMMAND ${run} --device sim:${gpu} -- ${children} ${case})
  endforeach()
endforeach()

rewarp_python_test(arrays)
set_property(TEST arrays textures_interpret APPEND PROPERTY LABELS driver_api)
