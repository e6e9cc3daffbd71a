find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# A header's implementation is here if every system shares it, and otherwise in the system's folder.
if(WIN32)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp windows/*.cpp)
  rewarp_library(support SOURCES ${sources} LINK synchronization)
  target_link_options(rewarp_support INTERFACE LINKER:--wrap=mbrtowc)
else()
  file(GLOB sources CONFIGURE_DEPENDS *.cpp linux/*.cpp)
  rewarp_library(support SOURCES ${sources} LINK Threads::Threads ${CMAKE_DL_LIBS})
endif()
target_include_directories(rewarp_support SYSTEM PUBLIC ${FMT_INCLUDE_DIR} PRIVATE ${XXHASH_INCLUDE_DIR})
