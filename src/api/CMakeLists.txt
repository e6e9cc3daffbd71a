rewarp_library(api SOURCES boundary.cpp trace.cpp LINK rewarp_support)
rewarp_library(api_maths SOURCES maths.cpp LINK rewarp_api rewarp_math math_headers)
target_link_options(rewarp_api_maths INTERFACE "$<$<PLATFORM_ID:Linux>:LINKER:-rpath,$ORIGIN>")

set(REWARP_API_GENERATOR ${CMAKE_CURRENT_SOURCE_DIR}/generator CACHE INTERNAL "")

# rewarp_api_library(NAME SONAMES names... HEADERS files... PREFIX prefix[|prefix...] CODE type
#                    [VERSIONED] [DEFINES macros...] [EARLY functions...] [LINK targets...])
# The replacement for one of NVIDIA's libraries, from every .cpp file in the current folder: the target NAME, which
# builds one file for each soname. It exports each function of HEADERS whose name starts with PREFIX.
#   CODE       the library's status type
#   VERSIONED  gives each symbol the soname as its version, as NVIDIA's maths libraries do
#   INCLUDE    a folder of headers that comes before the toolkit's
#   LANGUAGE   c++ if the headers hide functions from C
#   EARLY      functions that skip api::admit
# The folder's optional unsupported.txt says why functions have no body, and its undeclared.txt names the exports that
# the headers lack.
function(rewarp_api_library name)
  cmake_parse_arguments(ARG "VERSIONED" "PREFIX;CODE;LANGUAGE;INCLUDE" "SONAMES;HEADERS;DEFINES;EARLY;LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB reasons CONFIGURE_DEPENDS unsupported.txt undeclared.txt)
  if(ARG_LANGUAGE)
    set(language --language ${ARG_LANGUAGE})
  endif()
  file(GLOB scripts ${REWARP_API_GENERATOR}/*.py)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  list(TRANSFORM sources REPLACE "^.*/([^/]*)\\.cpp$" "${out}/\\1.exports" OUTPUT_VARIABLE glue)
  add_custom_command(
    OUTPUT ${out}/stamp
    BYPRODUCTS ${glue} ${out}/stubs.cpp ${out}/exports.json ${out}/exports.def
    COMMAND Python3::Interpreter -B ${REWARP_API_GENERATOR}/exports.py --compiler ${CMAKE_CXX_COMPILER}
            --include ${CMAKE_CURRENT_SOURCE_DIR} ${ARG_INCLUDE} ${REWARP_CUDA_ROOT}/include ${REWARP_MATH_HEADERS}
            ${language} --headers ${ARG_HEADERS}
            --defines ${ARG_DEFINES} --prefix ${ARG_PREFIX} --code ${ARG_CODE} --early ${ARG_EARLY}
            --folder ${CMAKE_CURRENT_SOURCE_DIR} --out ${out}
            --description ${PROJECT_BINARY_DIR}/share/rewarp/interfaces/${name}.json
    COMMAND ${CMAKE_COMMAND} -E touch ${out}/stamp
    DEPENDS ${sources} ${reasons} ${scripts}
    COMMENT "Generating the exports of ${name}"
    VERBATIM)

  add_library(${name}_objects OBJECT ${sources} ${out}/stubs.cpp ${out}/stamp)
  rewarp_source_target(${name}_objects)
  target_include_directories(${name}_objects SYSTEM PRIVATE ${out} ${ARG_INCLUDE})
  target_compile_definitions(${name}_objects PRIVATE ${ARG_DEFINES})
  target_link_libraries(${name}_objects PUBLIC rewarp_api cuda_headers ${ARG_LINK})

  add_custom_target(${name} ALL)
  foreach(soname IN LISTS ARG_SONAMES)
    string(MAKE_C_IDENTIFIER ${soname} target)
    set(version "")
    if(ARG_VERSIONED)
      set(version ${soname})
    endif()
    # Without this list, the C++ library's templates would be exported too.
    string(REGEX REPLACE "([^|]+)\\|?" "\\1*; " patterns ${ARG_PREFIX})
    file(CONFIGURE OUTPUT ${soname}.map CONTENT "${version} { global: ${patterns}local: *; };\n")
    string(REGEX REPLACE ".*\\." "" major ${soname})
    file(CONFIGURE OUTPUT ${target}.cpp CONTENT "namespace rewarp::api { int majorVersion() { return ${major}; } }\n")
    add_library(${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
    target_link_libraries(${target} PRIVATE ${name}_objects)
    add_dependencies(${name} ${target})
    if(WIN32)
      string(REGEX REPLACE "^lib(.*)\\.so\\." "\\164_" dll ${soname})
      string(REPLACE cuda64_1 nvcuda dll ${dll})
      string(REPLACE nvidia-ml64_1 nvml dll ${dll})
      rewarp_windows_file(${target} ${dll}.dll)
      target_sources(${target} PRIVATE ${out}/exports.def)
      continue()
    endif()
    set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${soname})
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${soname}.map)
    rewarp_injected(${target})
  endforeach()
  if(WIN32)
    return()
  endif()

  list(GET ARG_SONAMES 0 newest)
  string(REGEX REPLACE "\\.so\\..*" ".so" unversioned ${newest})
  add_custom_command(TARGET ${name} POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink ${newest} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${unversioned})
endfunction()

rewarp_add_subdirectories(${CMAKE_CURRENT_SOURCE_DIR})
