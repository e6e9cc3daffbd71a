# The installed tree is the build folder's bin, lib and share, so it works wherever it is put.
install(TARGETS rewarp DESTINATION bin)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION . OPTIONAL)
install(FILES LICENSE README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/rewarp)
install(DIRECTORY docs DESTINATION share/doc/rewarp OPTIONAL)
