# Device code of Rewarp's own: freestanding C++ that clang compiles to PTX, with no CUDA headers.

include_guard(GLOBAL)

# Run as a script, this file wraps INPUT in a C++ function.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} text)
  string(REGEX REPLACE "::[^:]*$" "" namespace ${FUNCTION})
  string(REGEX REPLACE ".*::" "" name ${FUNCTION})
  file(WRITE ${OUTPUT} "#include <string_view>\nnamespace ${namespace} {\nstd::string_view ${name}() {\n"
                       "  static constexpr char kText[] = R\"ptx(${text})ptx\";\n  return {kText, sizeof kText - 1};\n}\n}\n")
  return()
endif()

# rewarp_device_code(TARGET SOURCE FUNCTION namespace::name [OPTIONS flags...])
# Adds to TARGET the definition of `std::string_view namespace::name()`, which gives SOURCE as PTX.
# In SOURCE a kernel is `extern "C" [[clang::nvptx_kernel]]`, shared memory is
# `[[clang::address_space(3), clang::loader_uninitialized]]`, and clang's __nvvm_* built-ins and inline PTX do the rest.
function(rewarp_device_code target source)
  cmake_parse_arguments(ARG "" "FUNCTION" "OPTIONS" ${ARGN})
  cmake_path(ABSOLUTE_PATH source)
  string(MAKE_C_IDENTIFIER ${ARG_FUNCTION} stem)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${stem})
  add_custom_command(
    OUTPUT ${stem}.cpp
    BYPRODUCTS ${stem}.ptx
    COMMAND ${REWARP_CLANG} -x c++ --target=nvptx64-nvidia-cuda -march=sm_80 -nogpulib -Xclang -target-feature -Xclang
            +ptx78 -std=c++20 -O2 -ffreestanding -fno-exceptions -fno-rtti -ffp-contract=off -Wall -Wextra
            -Wno-unknown-cuda-version -I${PROJECT_SOURCE_DIR}/src ${ARG_OPTIONS} -MD -MF ${stem}.d -MT ${stem}.cpp -S
            ${source} -o ${stem}.ptx
    COMMAND ${CMAKE_COMMAND} -DINPUT=${stem}.ptx -DOUTPUT=${stem}.cpp -DFUNCTION=${ARG_FUNCTION} -P
            ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${source} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPFILE ${stem}.d
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cpp)
endfunction()
