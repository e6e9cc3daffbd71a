# Fails the build when a source includes a header that its folder's uses.txt does not allow.

file(GLOB_RECURSE layered CONFIGURE_DEPENDS src/uses.txt src/*.h src/*.c src/*.cpp src/*.cu src/*.def)
add_custom_command(
  OUTPUT layers.stamp
  COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/scripts/check_layers.py ${PROJECT_SOURCE_DIR}/src
  COMMAND ${CMAKE_COMMAND} -E touch layers.stamp
  DEPENDS ${layered} scripts/check_layers.py
  COMMENT "Checking the layers"
  VERBATIM)
add_custom_target(layers ALL DEPENDS layers.stamp)
