# Writes OUTPUT, which defines the function of resources.h for FILES.
set(code "#include \"tools/port/resources.h\"\n\nstd::string_view rewarp::port::resource(std::string_view name) {\n")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  cmake_path(GET file FILENAME name)
  string(APPEND code "  if (name == \"${name}\") return R\"resource(${text})resource\";\n")
endforeach()
file(WRITE ${OUTPUT} "${code}  return {};\n}\n")
