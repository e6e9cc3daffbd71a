rewarp_unit_test(image SOURCES image_test.cpp fuzz.cpp LINK rewarp_image)
add_dependencies(image_test driver_images)
target_compile_definitions(image_test PRIVATE IMAGE_FOLDER="${PROJECT_BINARY_DIR}/tests/api/cuda/images")

# `ninja image_fuzzer` builds it; docs/reference/driver.md says how to run it. It needs clang, whatever builds the rest.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/compiler/image/*.cpp)
list(APPEND sources ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.cpp ${PROJECT_SOURCE_DIR}/src/support/format.cpp
     ${PROJECT_SOURCE_DIR}/src/support/linux/lifetime.cpp
     ${PROJECT_SOURCE_DIR}/src/support/linux/file.cpp ${PROJECT_SOURCE_DIR}/src/support/linux/descriptor.cpp
     ${PROJECT_SOURCE_DIR}/src/support/linux/environment.cpp)
set(fuzzer ${PROJECT_BINARY_DIR}/tests/bin/image_fuzzer)
add_custom_command(
  OUTPUT ${fuzzer}
  COMMAND ${REWARP_CLANG} --driver-mode=g++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined
          -fno-sanitize-recover=all -I${PROJECT_SOURCE_DIR}/src ${sources} ${ZSTD_ARCHIVE} ${LZ4_ARCHIVE} -o ${fuzzer}
  DEPENDS ${sources}
  VERBATIM)
add_custom_target(image_fuzzer DEPENDS ${fuzzer} driver_images)
