if(WIN32)
  add_subdirectory(windows)
  return()
endif()

add_library(rewarp_audit MODULE audit.c compilers.c static_tls.c)
rewarp_source_target(rewarp_audit)
set_target_properties(rewarp_audit PROPERTIES OUTPUT_NAME rewarp-audit)
# The loader runs it before a sanitizer's runtime exists.
target_compile_options(rewarp_audit PRIVATE -fno-sanitize=all)
target_link_options(rewarp_audit PRIVATE -fno-sanitize=all LINKER:--no-undefined)
