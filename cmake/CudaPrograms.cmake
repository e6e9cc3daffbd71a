# rewarp_nvcc_program(NAME SOURCES files... [FLAGS flags...] [NVCC another] [ALL])
# An ordinary program that nvcc builds, knowing nothing of Rewarp, as NAME in the current build folder.
# Its target is NAME_program.
function(rewarp_nvcc_program name)
  cmake_parse_arguments(ARG "ALL" "NVCC" "SOURCES;FLAGS" ${ARGN})
  if(NOT ARG_NVCC)
    set(ARG_NVCC ${REWARP_NVCC})
  endif()
  set(program ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(objects)
  foreach(source IN LISTS ARG_SOURCES)
    cmake_path(GET source FILENAME file)
    cmake_path(ABSOLUTE_PATH source)
    set(object ${program}.${file}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
                       COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ARG_NVCC} ${ARG_FLAGS} -MD -MF ${object}.d
                               -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  add_custom_command(OUTPUT ${program} DEPENDS ${objects} VERBATIM
                     COMMAND ${ARG_NVCC} ${ARG_FLAGS} ${objects} -o ${program})
  if(ARG_ALL)
    set(all ALL)
  endif()
  add_custom_target(${name}_program ${all} DEPENDS ${program})
endfunction()
